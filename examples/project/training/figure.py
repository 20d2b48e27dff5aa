"""A run's figure: how it learned, and its accuracy by length."""

import io
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#666666"


def draw(title: str, records: list[dict[str, Any]], scores: dict[str, Any], sizes: dict[str, list[int]]) -> bytes:
    """A PNG. `sizes` has the sizes of each split, and is empty for stored splits."""
    figure = Figure(figsize=(8, 3.2), dpi=120)
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.16, top=0.84, wspace=0.12)
    figure.suptitle(title, parse_math=False)
    learning, lengths = figure.subplots(1, 2, sharey=True)
    learning.set(xlabel="step", ylabel="accuracy", ylim=(-0.04, 1.04))
    learning.set_title("val during training", fontsize="medium", y=1)
    lengths.set_title("by length" if sizes else "by split", fontsize="medium", y=1)

    history = [record for record in records if record["split"] == "val"]
    names = sorted(scores, key=lambda name: sizes[name][0] + sizes[name][-1]) if sizes else list(scores)
    x = [(sizes[name][0] + sizes[name][-1]) / 2 for name in names] if sizes else list(range(len(names)))
    reach = [middle - sizes[name][0] for name, middle in zip(names, x, strict=True)] if sizes else None
    differ = any(each["token_accuracy"] != each["sequence_accuracy"] for each in [*history, *scores.values()])
    for metric, colour, marker in [("token", ORANGE, "s")] * differ + [("sequence", BLUE, "o")]:
        key, style = f"{metric}_accuracy", {"color": colour, "marker": marker, "markersize": 3.5}
        learning.plot([each["step"] for each in history], [each[key] for each in history], label=metric, **style)
        lengths.errorbar(x, [scores[name][key] for name in names], xerr=reach, elinewidth=0.8, **style)
    lengths.plot(x, [scores[name]["chance"] for name in names], ":_", color=GREY, label="chance")
    if sizes:
        lengths.axvspan(sizes["val"][0] - 0.5, sizes["val"][-1] + 0.5, color="0.9", zorder=0, label="training lengths")
        lengths.set_xlabel("n")
        lengths.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    else:
        lengths.set_xticks(x, names, parse_math=False)
    learning.yaxis.set_major_formatter(PercentFormatter(1))
    learning.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    for axes in (learning, lengths):
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize="small")
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
