"""From sweep.csv to a folder of figures and tables."""

import re
from dataclasses import replace
from pathlib import Path

import matplotlib

from sweeping.aggregate import Columns, is_problem, splits_of, swept
from sweeping.figures import STYLE, save
from sweeping.heatmaps import draw_heatmaps
from sweeping.lines import draw_lines
from sweeping.markup import build_table, latex, markdown
from sweeping.results import MATCHED, Run, read_runs
from sweeping.views import Choices, kept_apart, plan_views, table_splits
from training.errors import UserError, suggest

ALIASES = {"n": "train_lengths", "data.train_lengths": "train_lengths", "depth": "model.num_layers"}


def write_report(input_csv: Path, output_dir: Path, choices: Choices | None = None) -> list[Path]:
    """Writes the figures and the tables, and returns their paths."""
    runs = read_runs(input_csv)
    choices = _checked(runs, choices or Choices())
    views = plan_views(runs, choices)
    metric = choices.metric or "sequence_accuracy"
    splits, apart = table_splits(runs, choices), kept_apart(runs, choices)
    tables = {"table": build_table(runs, apart, splits, metric)}
    everything = build_table(runs, swept(runs), splits, metric)
    if len(everything.rows) > len(tables["table"].rows):
        tables["table-all"] = everything

    files: list[Path] = []
    suffix = f"-{choices.metric}" if choices.metric else ""
    try:
        output_dir.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            for extension, text in ("md", markdown(table)), ("tex", latex(table)):
                files.append(output_dir / f"{_file_name(name + suffix, files, extension)}.{extension}")
                files[-1].write_text(text, encoding="utf-8")
        with matplotlib.rc_context(STYLE):
            for view in views:
                for figure in draw_heatmaps(view) if view.kind == "heatmap" else draw_lines(view):
                    files += save(figure, output_dir, _file_name(view.name + suffix, files, "png"))
    except OSError as error:
        raise UserError(f"Cannot write {error.filename or output_dir}: {error.strerror}.") from None
    return files


def _file_name(name: str, written: list[Path], extension: str) -> str:
    """A name that every file system and LaTeX accept. A figure's further pages get -2, -3 and so on."""
    name = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:120]
    taken = {path.stem for path in written if path.suffix == f".{extension}"}
    return next(stem for stem in (name, *(f"{name}-{i + 2}" for i in range(len(taken)))) if stem not in taken)


def _checked(runs: list[Run], choices: Choices) -> Choices:
    """`choices` with every name in full, or an error that says which names would work."""
    splits = splits_of(runs)
    metrics = list(dict.fromkeys(metric for run in runs for scores in run.scores.values() for metric in scores))
    score_columns = {f"{split}_{metric}": (split, metric) for split in splits for metric in metrics}
    known = list(dict.fromkeys(column for run in runs for column in run.settings))

    def columns(flag: str, names: Columns) -> Columns:
        found: list[str] = []
        for name in (part for text in names for part in text.split(",")):
            if name in metrics or name in score_columns:
                raise UserError(f'{flag} takes a setting, and "{name}" is a score. Use --metric {name}.')
            name = ALIASES.get(name, name)
            endings = [column for column in known if column.endswith(f".{name}")]
            block = [column for column in known if column.startswith(f"{name}.")]
            if name not in known and len(endings) != 1 and not block:
                raise UserError(f'{flag}: the table has no setting "{name}". {suggest(name, endings or known)}')
            found += [name] if name in known else block or endings
        return tuple(found)

    x = (choices.x,) if choices.x in ("length", "split") else columns("--x", (choices.x,) if choices.x else ())
    y, line = columns("--y", choices.y), columns("--line", choices.line)
    facet, best_over = columns("--facet", choices.facet), columns("--best-over", choices.best_over)
    if len(x) > 1:
        raise UserError(f"--x takes one setting, but got: {', '.join(map(str, x))}.")
    if y and line:
        raise UserError("Give --y for a heatmap or --line for lines, not both.")
    named = [*x, *y, *line, *facet, *best_over]
    if repeated := [column for column in named if named.count(column) > 1]:
        raise UserError(f'"{repeated[0]}" is given twice. A setting can have one place in a figure.')
    if refused := [column for column in best_over if is_problem(column) or column == "seed"]:
        raise UserError(f'--best-over takes settings of the model or its training, which "{refused[0]}" is not.')
    if choices.width is not None and not 2 <= choices.width <= 30:
        raise UserError(f"--width is {choices.width:g}, but must be from 2 to 30 inches.")

    split, metric = tuple(part for text in choices.split for part in text.split(",")), choices.metric
    if metric in score_columns and metric not in metrics:
        split, metric = split or score_columns[metric][:1], score_columns[metric][1]
    if metric and metrics and metric not in metrics:
        raise UserError(f'--metric: the table has no score "{metric}". {suggest(metric, metrics)}')
    if unknown := [name for name in split if name not in (*splits, MATCHED)]:
        raise UserError(f'--split: the table has no scores on "{unknown[0]}". {suggest(unknown[0], splits)}')
    return replace(
        choices, x=x[0] if x else None, y=y, line=line, facet=facet, best_over=best_over, split=split, metric=metric
    )
