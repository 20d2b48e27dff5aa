"""Two ways in which a merge of lines can be clean and still change what a Python file's names mean."""

import ast
import warnings

from trainite import __version__


def parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # about the escapes in its strings
        return ast.parse(source)


def _definitions(tree: ast.Module) -> dict[str, list[ast.stmt]]:
    """Those of the module and of its classes, by names such as Config.seed."""
    scopes = {"": tree.body}
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            scopes[f"{node.name}."] = node.body
    found: dict[str, list[ast.stmt]] = {}
    for prefix, body in scopes.items():
        for node in body:
            match node:
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    found.setdefault(prefix + name, []).append(node)
                case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
                    found.setdefault(prefix + name, []).append(node)
    return found


def mark_clashes(merged: bytes, yours: bytes, first: bytes, new: bytes) -> bytes:
    """Puts conflict markers around each definition of a name that both sides have added."""
    in_yours, in_first, in_new = (_definitions(parse(source)) for source in (yours, first, new))
    clashes = []
    for name, nodes in _definitions(parse(merged)).items():
        if name in in_yours and name in in_new and name not in in_first and len(nodes) > len(in_new[name]):
            clashes += [(node.lineno, node.end_lineno or 0, name) for node in nodes]
    lines = merged.splitlines(keepends=True)
    for start, end, name in sorted(clashes, reverse=True):
        opening = f"<<<<<<< you and trainite {__version__} have each added {name}\n"
        closing = "=======\n>>>>>>> rename yours, or keep one\n"
        lines[start - 1 : end] = [opening.encode(), *lines[start - 1 : end], closing.encode()]
    return b"".join(lines)


def _imports(tree: ast.Module) -> dict[str, str]:
    """For each name that the module imports, a statement that imports it alone."""
    found = {}
    for node in tree.body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                found[alias.asname or alias.name.partition(".")[0]] = ast.unparse(ast.Import([alias]))
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name] = ast.unparse(ast.ImportFrom(node.module, [alias], node.level))
    return found


def restore_imports(merged: bytes, yours: bytes) -> bytes:
    """Puts back those that the templates no longer need, and your lines still do."""
    tree = parse(merged)
    used = set()
    bound = {*_imports(tree), *_definitions(tree)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            used.add(node.id)
        elif isinstance(node, ast.Name):
            bound.add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
    missing = [f"{statement}\n".encode() for name, statement in _imports(parse(yours)).items() if name in used - bound]
    ends = [node.end_lineno or 0 for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    lines = merged.splitlines(keepends=True)
    place = max(ends, default=0)
    return b"".join([*lines[:place], *missing, *lines[place:]])
