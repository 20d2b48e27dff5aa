"""The comment directives of Python templates. They only remove lines, so a template runs as it lies.

    # % if uniform
    ...
    # % else
    ...
    # % endif
    import math  # % if relative

A condition is made of flags, `not`, `and` and `or`, without brackets.
"""

import re
from collections.abc import Mapping

DIRECTIVE = re.compile(r"(?P<code>.*?)\s*# % (?P<word>\w+) ?(?P<condition>.*)")
DEFINITION = ("def ", "async def ", "class ", "@")


def apply_directives(source: str, flags: Mapping[str, bool], name: str = "template") -> str:
    lines: list[str | None] = []  # None marks where something was removed
    blocks: list[bool] = []
    for number, line in enumerate(source.split("\n"), 1):
        match = DIRECTIVE.fullmatch(line) if "# % " in line else None
        if not match:
            lines.append(line if all(blocks) else None)
            continue
        where = f"{name}:{number}"
        code, word, condition = match.groups()
        if word == "if" and code:
            lines.append(code if _holds(condition, flags, where) and all(blocks) else None)
            continue
        if word == "if":
            blocks.append(_holds(condition, flags, where))
        elif code or condition or not blocks or word not in ("else", "endif"):
            raise ValueError(f"{where}: unexpected directive: {line.strip()}")
        elif word == "else":
            blocks[-1] = not blocks[-1]
        else:
            blocks.pop()
        lines.append(None)
    if blocks:
        raise ValueError(f"{name}: an `if` has no `endif`")
    return _close_gaps(lines) if None in lines else "\n".join(line or "" for line in lines)


def _holds(condition: str, flags: Mapping[str, bool], where: str) -> bool:
    def value(term: str) -> bool:
        flag = term.removeprefix("not ")
        if flag not in flags:
            raise ValueError(f'{where}: unknown flag "{flag}"')
        return flags[flag] == (flag == term)

    # Every term is read, so that a misspelled flag fails whatever was chosen.
    values = [[value(term) for term in clause.split(" and ")] for clause in condition.split(" or ")]
    return any(map(all, values))


def _close_gaps(lines: list[str | None]) -> str:
    """Joins the lines, leaving the blank ones that ruff wants wherever something was removed."""
    kept: list[str] = []
    runs = [0]  # the blank lines since the last kept one, split at each removal
    for index, line in enumerate(lines):
        if line is None:
            runs.append(0)
        elif not line:
            runs[-1] += 1
        else:
            blanks = runs[0] if len(runs) == 1 else _blank_lines(kept, lines[index:], max(runs))
            kept += [""] * blanks + [line]
            runs = [0]
    return "".join(line + "\n" for line in kept)


def _blank_lines(before: list[str], after: list[str | None], widest: int) -> int:
    if not before or before[-1].endswith((":", "(", "[", "{")) or before[-1].lstrip().startswith("@"):
        return 0
    if before[-1].lstrip().startswith("#") and not widest:
        return 0
    following = next((line for line in after if line and not line.lstrip().startswith("#")), "")
    if following.lstrip().startswith((")", "]", "}")):
        return 0
    if following.startswith(" "):
        return 1 if following.lstrip().startswith(DEFINITION) else min(widest, 1)
    statement = next((line for line in reversed(before) if line and line[0] not in " #)]}"), "")
    return 2 if following.startswith(DEFINITION) or statement.startswith(DEFINITION) else min(widest, 1)
