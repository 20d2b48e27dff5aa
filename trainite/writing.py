"""Changes a folder completely or not at all."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from trainite.errors import UserError


def write_files(root: Path, files: Mapping[str, bytes | None], modes: Mapping[str, int] = {}) -> None:
    """Writes `files` below `root` in their order; None deletes one. After any failure, `root` is as it was."""
    check_paths(root, files)
    is_new = not root.exists()
    try:
        with _signals_held(), ExitStack() as undo:
            _make_folder(root.parent if is_new else root, undo)
            # Staged on the same file system, so that a full disk shows before anything is touched.
            stage = Path(tempfile.mkdtemp(prefix=".trainite-", dir=root.parent if is_new else root))
            undo.callback(_discard, stage)
            for path, content in files.items():
                if content is not None:
                    (stage / "new" / path).parent.mkdir(parents=True, exist_ok=True)
                    (stage / "new" / path).write_bytes(content)
                    if path in modes:
                        (stage / "new" / path).chmod(modes[path])
            if is_new:
                os.rename(stage / "new", root)
            else:
                _swap_in(root, stage, files, undo)
            undo.pop_all()
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise UserError(f"Could not write {root}: {error.strerror or error}. Nothing was changed.") from error


def check_paths(root: Path, paths: Iterable[str]) -> None:
    """Refuses to write through a link, which may lead out of the project, or over anything but a file."""
    for path in paths:
        for folder in (root / parent for parent in Path(path).parents[:-1]):
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                kind = "a link" if folder.is_symlink() else "a file"
                raise UserError(f"{folder} is {kind}, where the project needs a folder. Move it away first.")
        if (root / path).exists() and not (root / path).is_file():
            raise UserError(f"{root / path} is not a file, and the project needs one there. Move it away first.")


def _swap_in(root: Path, stage: Path, files: Mapping[str, bytes | None], undo: ExitStack) -> None:
    for number, (path, content) in enumerate(files.items()):
        target = root / path
        if os.path.lexists(target):
            old = stage / f"old-{number}"
            os.replace(target, old)
            undo.callback(os.replace, old, target)
        if content is not None:
            _make_folder(target.parent, undo)
            os.replace(stage / "new" / path, target)
            undo.callback(target.unlink)
    for path in (path for path, content in files.items() if content is None):
        for folder in Path(path).parents[:-1]:
            with suppress(OSError):  # it still holds something
                (root / folder).rmdir()


def _make_folder(folder: Path, undo: ExitStack) -> None:
    for missing in (*reversed(folder.parents), folder):
        if not missing.exists():
            missing.mkdir()
            undo.callback(missing.rmdir)


def _discard(stage: Path) -> None:
    if any(stage.glob("old-*")):
        raise UserError(f"Writing failed, and some files could not be put back. They are in {stage}.")
    shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def _signals_held() -> Iterator[None]:
    """Ctrl-C and SIGTERM wait for the few milliseconds that writing takes."""
    held: list[int] = []
    handlers = {
        number: signal.signal(number, lambda received, _: held.append(received))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
