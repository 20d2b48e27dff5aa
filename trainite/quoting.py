"""Values as each format spells them, so that a user's text stays text wherever it lands."""

import os
import re
import unicodedata
from pathlib import PurePath
from typing import Any

YAML_WORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}


def quoted(text: str) -> str:
    """A double-quoted string that YAML and TOML both read back as `text`."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + '"'


def yaml_value(value: Any) -> str:
    """One line that means the same in YAML 1.1 (PyYAML) and 1.2."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))  # YAML 1.1 wants a dot in 1e-05
    if isinstance(value, list):
        return f"[{', '.join(map(yaml_value, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{yaml_value(key)}: {yaml_value(item)}" for key, item in value.items()) + "}"
    plain = re.fullmatch(r"[A-Za-z][\w./-]*|\d+-\d+", value, re.ASCII) and value.lower() not in YAML_WORDS
    return value if plain else quoted(value)


def package_name(text: str) -> str:
    """The nearest name that packaging tools accept."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", letters.lower()).strip("-") or "experiment"


def requirement_name(requirement: str) -> str:
    return package_name(re.split(r"[^\w.-]", requirement)[0])


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>#&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def code_block(text: str) -> str:
    """A Markdown block that no backticks in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}sh\n{text}\n{fence}"


def ignore_pattern(folder: str) -> str:
    """The .gitignore line for exactly this folder, or nothing if it is not below the project."""
    path = PurePath(os.path.normpath(folder))
    if path.anchor or not path.parts or path.parts[0] in ("..", "~"):
        return ""
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path.as_posix()) + "/"
