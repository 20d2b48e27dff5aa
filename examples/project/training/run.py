"""One run, from its folder's last checkpoint to its result.json."""

import shlex
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from tqdm import tqdm

from tracking import mirror
from tracking.board import Board
from trainer import Trainer, build_evaluator
from training import console, run_folder
from training.errors import UserError
from training.experiment import Experiment
from training.provenance import provenance
from training.scoring import score_checkpoint


class Interrupted(BaseException):
    """A signal stopped the run, which can be resumed."""

    def __init__(self, signals: list[int]) -> None:
        self.signals = signals


def run(experiment: Experiment, folder: Path, sweep: Path | None = None) -> dict[str, Any]:
    """Trains and scores a run whose folder the caller has claimed. Within a sweep, it prints to its log only."""
    config, quiet = experiment.config, sweep is not None
    origin = provenance(config.task["_target_"])
    with ExitStack() as stack:
        stack.enter_context(console.logged_to(folder / "output.log", quiet))
        signals = stack.enter_context(console.caught_signals())
        board = None

        def log(record: dict[str, Any]) -> None:
            run_folder.append(folder / "metrics.jsonl", record)
            if board:
                board.log(record)
            if record["split"] == "val":
                accuracy = console.percent(record["sequence_accuracy"])
                print(f"step {record['step']}: val loss {record['loss']:.4f}, sequence accuracy {accuracy}")

        trainer = Trainer(experiment, folder, log)
        progress = trainer.progress = trainer.checkpoints.restore()
        progress.sources = sorted({*progress.sources, origin["source_hash"]})
        (folder / "result.json").unlink(missing_ok=True)
        if config.logger == "tensorboard":
            board = stack.enter_context(Board(folder))
        elif config.logger == "clearml":
            stack.enter_context(mirror.follow(folder, sweep))

        size = sum(parameter.numel() for parameter in trainer.parameters)
        print(f"{run_folder.shown(folder)}: {experiment.task.name}, {size:,} parameters, on {experiment.device}")
        if progress.step:
            print(f"Resuming from step {progress.step}.")
        if len(progress.sources) > 1:
            print("Warning: the project's source has changed since this run began.")
        if config.trainer.use_lr_scheduler and config.trainer.warmup_steps > experiment.data.total_steps:
            print("Warning: the run ends within trainer.warmup_steps, so it never reaches optimizer.lr.")

        outcome: dict[str, Any] = {"status": "completed", "splits": {}}
        try:
            with tqdm(total=experiment.data.total_steps, initial=progress.step, **console.bar_options(quiet)) as bar:
                trainer.engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update())
                trainer.fit(interrupted=lambda: bool(signals))
            if progress.stop_reason is None:
                where = shlex.quote(run_folder.shown(folder))
                print(f"Stopped at step {progress.step}. To go on: python main.py --resume {where}")
                raise Interrupted(signals)
            if progress.stop_reason == "diverged":
                outcome["status"] = "diverged"
                print(f"Diverged at step {progress.step}: the loss is not finite. Lower optimizer.lr.", file=sys.stderr)
            else:
                outcome |= _score(experiment, folder, signals)
        except Exception as error:
            expected = isinstance(error, UserError | OSError)
            print(f"The run failed: {error}" if expected else traceback.format_exc(), file=sys.stderr)
            outcome = {"status": "failed", "splits": {}, "error": f"{type(error).__name__}: {error}"}

        result = {
            "format": run_folder.FORMAT,
            "status": outcome["status"],
            "stop_reason": "error" if outcome["status"] == "failed" else progress.stop_reason,
            "steps": progress.step,
            "seconds": round(progress.seconds, 3),
            **outcome,
            "device": str(experiment.device),
            "threads": torch.get_num_threads(),
            "data_files": experiment.data_files,
            **origin,
            "source_hash": "+".join(progress.sources),  # several, if the code changed while the run was stopped
        }
        if board:
            board.log_result(result)
        run_folder.write(folder / "result.json", run_folder.to_json(result, indent=2).encode())
    if signals and sweep:  # too late to stop this run, but not the next
        raise Interrupted(signals)
    return result


def _score(experiment: Experiment, folder: Path, signals: list[int]) -> dict[str, Any]:
    from training import figure  # matplotlib is slow to import

    def stop_if_asked() -> None:
        if signals:
            print("Stopped while scoring. Resume the run to score it.")
            raise Interrupted(signals)

    config, data, evaluator = experiment.config, experiment.data, build_evaluator(experiment.model)
    evaluator.add_event_handler(Events.ITERATION_STARTED, stop_if_asked)
    step, scores, predictions = score_checkpoint(
        evaluator, experiment, folder / f"{config.trainer.select}.pt", data.splits
    )
    run_folder.write(folder / "samples.jsonl", "".join(map(run_folder.to_json, predictions)).encode())
    records = run_folder.read_lines(folder / "metrics.jsonl")
    run_folder.write(folder / "accuracy.png", figure.draw(config.output.run_name, records, scores, data.lengths))
    print(f"Figure: {run_folder.shown(folder / 'accuracy.png')}")
    return {"scored_step": step, "splits": scores}
