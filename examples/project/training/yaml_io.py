"""YAML as people expect it: `1e-4` is a number, `no` is a word, `010` is ten, and a repeated key is an error."""

import json
import math
import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from training.errors import UserError

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1_000_000, 20, 200_000
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]{1,100}",
    "float": r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF|nan|NaN|NAN)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either this loader or PyYAML's own would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


for _class in (_Loader, _Dumper):
    for _name, _pattern in _SCALARS.items():
        _class.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(rf"(?:{_pattern})\Z"), None)
_Dumper.add_representer(str, _Dumper.represent_text)


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def inline(value: Any) -> str:
    """A value on one line, as it would be typed after `key=`."""
    return _inline(json.dumps(value))


@cache  # the runs of a sweep share a few values, and PyYAML is slow
def _inline(value: str) -> str:
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True, "width": math.inf}
    return yaml.dump([json.loads(value)], Dumper=_Dumper, **options).strip()[1:-1]


def parse(text: str, source: str) -> Any:
    """Plain dicts, lists and scalars. `source` says in messages where the text came from."""
    count = 0

    def convert(node: yaml.Node, key: str, depth: int) -> Any:
        nonlocal count
        count += 1  # aliases count each time that they are used
        where = f"{source}, line {node.start_mark.line + 1}"
        if depth > MAX_DEPTH or count > MAX_VALUES:
            raise UserError(f"{where}: past the limit of {MAX_DEPTH} levels of nesting and {MAX_VALUES:,} values.")
        kind = node.tag.removeprefix("tag:yaml.org,2002:")
        if kind == "seq" and isinstance(node, yaml.SequenceNode):
            return [convert(item, key, depth + 1) for item in node.value]
        if kind == "map" and isinstance(node, yaml.MappingNode):
            mapping: dict[str, Any] = {}
            for name, item in node.value:
                if not isinstance(name, yaml.ScalarNode):
                    raise UserError(f"{where}: a key must be a name.")
                dotted = f"{key}.{name.value}" if key else name.value
                if name.value in mapping:
                    raise UserError(f'{source}, line {name.start_mark.line + 1}: the key "{dotted}" is repeated.')
                mapping[name.value] = convert(item, dotted, depth + 1)
            return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping
        if isinstance(node, yaml.ScalarNode):
            if kind in ("str", "merge"):
                return node.value
            if kind in _SCALARS and re.fullmatch(_SCALARS[kind], node.value):
                if kind in ("null", "bool"):
                    return None if kind == "null" else node.value.lower() == "true"
                if node.value[-1].isalpha() or not math.isfinite(float(node.value)):
                    raise UserError(f"{where}: {key or 'the value'} must be a finite number, not {node.value}.")
                return int(node.value) if kind == "int" else float(node.value)
        raise UserError(f"{where}: {key or 'the value'} has the tag !!{kind}, which cannot be used here.")

    for number, line in enumerate(text.split("\n"), 1):
        if re.match(r"[^#'\"]*\xa0", line):  # YAML would take it for a letter, and it is invisible
            raise UserError(f"{source}, line {number}: a no-break space, as pasted from a web page. Type a plain one.")
    try:
        root = yaml.compose(text, _Loader)
    except RecursionError:
        raise UserError(f"{source}: past the limit of {MAX_DEPTH} levels of nesting.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = " ".join(part for part in (error.context, error.problem) if part)
        hint = " YAML is indented with spaces, not tabs." if "'\\t'" in problem else ""
        raise UserError(f"{source}{line}: not valid YAML: {problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from None
    return None if root is None else convert(root, "", 0)


def read(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    mapping = parse(text, str(path))
    if not isinstance(mapping, dict):
        raise UserError(f"{path} must hold `key: value` lines, and holds {'nothing' if mapping is None else 'none'}.")
    return mapping
