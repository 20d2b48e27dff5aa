"""The three-way merge of one file's text, by `git merge-file`, in the user's line endings."""

import ast
import codecs
import re
import subprocess
import tempfile
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from trainite import __version__, names
from trainite.errors import UserError

TAG = re.compile(rb"\x01def [^\x02]*\x02")


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def plain(content: bytes) -> bytes:
    """Without what an editor or a checkout on Windows adds, which is no edit."""
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n") if is_text(content) else content


def uses_crlf(content: bytes) -> bool:
    return 2 * content.count(b"\r\n") > content.count(b"\n")


def styled_like(yours: bytes, text: bytes) -> bytes:
    """Undoes `plain`. Each of your lines keeps its ending, and a new line gets the usual one."""
    if not (is_text(yours) and is_text(text)):
        return text
    mark = codecs.BOM_UTF8 if yours.startswith(codecs.BOM_UTF8) else b""
    old, new = yours.removeprefix(mark).splitlines(keepends=True), text.splitlines(keepends=True)
    lines = [line.replace(b"\n", b"\r\n") for line in new] if uses_crlf(yours) else list(new)
    if 0 < yours.count(b"\r\n") < yours.count(b"\n"):
        for i, j, size in SequenceMatcher(None, list(map(plain, old)), new, autojunk=False).get_matching_blocks():
            lines[j : j + size] = old[i : i + size]
    return mark + b"".join(lines)


def can_merge(yours: bytes, first: bytes, new: bytes) -> bool:
    """Text in another encoding than UTF-8 can take our lines only if they are ASCII."""
    is_utf8 = yours.decode(errors="ignore").encode() == yours
    return all(map(is_text, (yours, first, new))) and (is_utf8 or new.isascii())


def has_markers(content: bytes) -> bool:
    return all(re.search(marker, plain(content), re.MULTILINE) for marker in (rb"^<{7} ", rb"^>{7} "))


def with_function_tags(source: bytes) -> bytes:
    """Each line of a function starts with its name, so a line that has moved to another function counts as changed.

    Otherwise an edit beside that line would move along, to where its `return` and its variables mean something else.
    """
    lines = source.splitlines(keepends=True)
    nodes = names.parse(source).body
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            nodes += node.body
        elif isinstance(node, ast.FunctionDef):
            for index in range(node.lineno - 1, node.end_lineno or 0):
                if lines[index].strip():
                    lines[index] = f"\x01def {node.name}\x02".encode() + lines[index]
    return b"".join(lines)


def merge(path: str, yours: bytes, first: bytes, new: bytes) -> tuple[bytes, bool]:
    """The merged text, and whether it holds conflict markers."""
    if yours in (first, new):
        return new, False
    if first == new:
        return yours, False
    if path.endswith(".py"):
        with suppress(SyntaxError, ValueError):  # a file that Python cannot read is merged as text
            return _merge_python(path, yours, first, new)
    return _merge_lines(path, yours, first, new)


def _merge_python(path: str, yours: bytes, first: bytes, new: bytes) -> tuple[bytes, bool]:
    tagged, conflict = _merge_lines(path, *map(with_function_tags, (yours, first, new)))
    text = TAG.sub(b"", tagged)
    if conflict:
        return text, True
    text = names.restore_imports(text, yours)
    marked = names.mark_clashes(text, yours, first, new)
    return marked, marked != text


def _merge_lines(path: str, yours: bytes, first: bytes, new: bytes) -> tuple[bytes, bool]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (("yours", yours), ("first", first), ("new", new)):
            Path(folder, name).write_bytes(content)
        labels = ["-L", "yours", "-L", "as generated", "-L", f"trainite {__version__}"]
        command = ["git", "merge-file", "--stdout", *labels, "yours", "first", "new"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True)
        except FileNotFoundError:
            raise UserError(f"Merging your edits to {path} needs git on the PATH. Nothing was changed.") from None
    # The status counts the conflicts, but a stand-in for git that only says "install me" also gives 1.
    if done.returncode and not (0 < done.returncode < 128 and has_markers(done.stdout)):
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise UserError(f"git could not merge {path} ({reason or done.returncode}). Nothing was changed.")
    return done.stdout, done.returncode > 0
