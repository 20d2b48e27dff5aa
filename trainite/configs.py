"""Merges configs key by key. By lines alone, your value would conflict with a new comment or a changed neighbour."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import yaml


@dataclass(frozen=True)
class Setting:
    """A line of the form `key: value  # comment`."""

    start: int
    end: int
    key: str  # with the indentation
    value: str
    comment: str

    def line(self) -> str:
        return f"{self.key}{self.value}{self.comment}\n"


def reconciled(yours: bytes, first: bytes, new: bytes) -> tuple[bytes, bytes, bytes]:
    """The three texts, made to agree on each setting that is not in conflict. A merge by lines does the rest."""
    mine, old, theirs = map(settings_in, (yours, first, new))
    edits: list[dict[Setting, str]] = [{}, {}, {}]
    for key, setting in theirs.items():
        target = key.rpartition(".")[0] + "._target_"
        if target in mine and target in old and mine[target].value != old[target].value:
            continue  # these are the arguments of another class now
        if key in mine and key in old:
            if len({mine[key].value, old[key].value, setting.value}) < 3:
                value = setting.value if mine[key].value == old[key].value else mine[key].value
                line = replace(_recommented(mine[key], old[key], setting), value=value).line()
                edits[0][mine[key]] = edits[1][old[key]] = edits[2][setting] = line
        elif key in mine:  # you had set it before the template showed it, and YAML allows a key only once
            edits[2][setting] = ""
        elif key in old and old[key].value == setting.value:  # you removed it, and only its comment can be new
            edits[1][old[key]] = setting.line()
    return _edited(yours, edits[0]), _edited(first, edits[1]), _edited(new, edits[2])


def with_new_comments(yours: bytes, first: bytes, new: bytes) -> bytes:
    """Your keys and values, with the new comment wherever you had left the old one."""
    mine, old, theirs = map(settings_in, (yours, first, new))
    shared = mine.keys() & old.keys() & theirs.keys()
    return _edited(yours, {mine[key]: _recommented(mine[key], old[key], theirs[key]).line() for key in shared})


def changed_values(before: bytes, after: bytes) -> list[str]:
    old, new = settings_in(before), settings_in(after)
    changed = [key for key in old if key in new and old[key].value != new[key].value]
    return [f"{key}: {old[key].value} -> {new[key].value}" for key in changed]


def settings_in(config: bytes) -> dict[str, Setting]:
    """The one-line settings, by dotted key. There are none in what is not YAML."""
    text = config.decode(errors="surrogateescape")
    try:
        return dict(_settings(text, yaml.compose(text, yaml.SafeLoader)))
    except (yaml.YAMLError, RecursionError):
        return {}


def _settings(text: str, node: yaml.Node | None, prefix: str = "") -> Iterator[tuple[str, Setting]]:
    if not isinstance(node, yaml.MappingNode) or node.flow_style:
        return
    for key, value in node.value:
        if key.start_mark.line == value.start_mark.line == value.end_mark.line:
            start, left, right = (
                key.start_mark.index - key.start_mark.column,
                value.start_mark.index,
                value.end_mark.index,
            )
            comment = text[right:].partition("\n")[0]
            if left < right:
                end = right + len(comment) + 1
                yield f"{prefix}{key.value}", Setting(start, end, text[start:left], text[left:right], comment)
        elif value.start_mark.index > key.start_mark.index:  # an alias points back
            yield from _settings(text, value, f"{prefix}{key.value}.")


def _recommented(mine: Setting, old: Setting, new: Setting) -> Setting:
    return replace(mine, comment=new.comment) if mine.comment == old.comment else mine


def _edited(config: bytes, lines: dict[Setting, str]) -> bytes:
    text = config.decode(errors="surrogateescape")
    for setting in sorted(lines, key=lambda setting: -setting.start):
        if lines[setting] != setting.line():
            text = text[: setting.start] + lines[setting] + text[setting.end :]
    return text.encode(errors="surrogateescape")
