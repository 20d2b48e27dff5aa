"""The run folder, which is the record of a run. Nothing here needs torch."""

import json
import math
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from config import Config
from training import yaml_io
from training.errors import UserError
from training.settings import PROJECT

FORMAT = 1
FINISHED = ("completed", "diverged")  # a failed run may have met a full disk, and can be resumed


class BusyError(UserError):
    pass


def output_root(config: Config) -> Path:
    return PROJECT / os.path.expanduser(config.output.root)


def folder_name(text: str) -> str:
    """Any text as the name of one visible folder."""
    return re.sub(r"[/\\\x00-\x1f]|^\.", "_", text).encode()[:200].decode(errors="ignore")


def runs_folder(config: Config) -> Path:
    return output_root(config) / folder_name(config.output.run_name)


def shown(path: Path) -> str:
    """A path as it would be typed here."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def create(config: Config, name: str | None = None) -> Path:
    """Makes a run folder, or finds the one of that name. It appears with its config.yaml, so it can be resumed."""
    folder = runs_folder(config) / (name or f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}")
    if folder.exists():
        return folder
    draft = folder.with_name(f".{folder.name}-{secrets.token_hex(4)}")
    try:
        draft.mkdir(parents=True)
        write_config(draft, config)
        draft.rename(folder)
    except OSError as error:
        if not folder.exists():
            raise UserError(f"Cannot make a run folder in output.root={config.output.root}: {error}") from None
    return folder


def write_config(folder: Path, config: Config) -> None:
    write(folder / "config.yaml", yaml_io.dump(config.model_dump(mode="json")).encode())


def write(path: Path, data: bytes) -> None:
    """Replaces a file whole or not at all, even if the disk fills up or the power fails."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, which has no NaN or infinity: they become null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(finite(value), indent=indent) + "\n"


def append(path: Path, record: dict[str, Any]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(to_json(record))


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def read_result(folder: Path) -> dict[str, Any] | None:
    """result.json, or None if the run has not ended."""
    path = folder / "result.json"
    try:
        result = json.loads(path.read_bytes())
        if result["format"] > FORMAT:
            raise UserError(f"{path} has format {result['format']}, and this code reads up to {FORMAT}.")
        if result["status"] not in (*FINISHED, "failed") or not isinstance(result["splits"], dict):
            raise ValueError("no status or splits")
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error!r}). Delete it, and resuming the run writes it again.") from None
    return result


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keeps other processes out of the folder. The system lets go of the lock when its holder dies."""
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BusyError(f"{shown(folder)} is in use by another process.") from None
    try:
        for draft in folder.glob(".*.pt.*.tmp"):  # of a save that was killed
            draft.unlink()
        yield
    finally:
        lock.release()
