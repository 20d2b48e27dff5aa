"""Puts a dataset's and a model's settings into the text of a config, keeping its comments."""

import re
from typing import Any

from trainite.catalog import ADDITIVE, Dataset, Model
from trainite.quoting import yaml_value


def settings_for(dataset: Dataset, model: Model) -> dict[str, Any]:
    """The dataset's settings, less those that this model has no use for."""
    settings = dataset.settings | {"model.attention": model.attention}
    if settings.get("model.positions") not in model.positions:
        settings["model.positions"] = model.default_positions
    if settings["model.positions"] not in ADDITIVE:
        settings.pop("model.random_positions", None)
    if "positions" not in model.flags:
        settings.pop("model.max_positions", None)
    return settings


def apply_settings(config: str, settings: dict[str, Any]) -> str:
    """Replaces each `key` or `section.key` where it stands. One that is not shown goes to the end of its section."""
    lines = config.rstrip("\n").split("\n")
    for dotted, value in settings.items():
        section, _, key = dotted.rpartition(".")
        start, end = 0, len(lines)
        if section:
            start = [line.partition(":")[0] for line in lines].index(section) + 1
            end = next((index for index in range(start, end) if not lines[index].startswith(" ")), end)
        head = f"  {key}: " if section else f"{key}: "
        index = next((index for index in range(start, end) if lines[index].startswith(head)), None)
        if index is None:
            lines.insert(end, head + yaml_value(value))
        else:
            comment = re.search(r"  # .*", lines[index])
            lines[index] = head + yaml_value(value) + (comment[0] if comment else "")
    return "\n".join(lines) + "\n"
