"""What a run or a sweep calls to have its folder mirrored to ClearML. Nothing here imports clearml."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from training.errors import UserError


def check_credentials() -> None:
    if not (os.environ.get("CLEARML_OFFLINE_MODE") or os.environ.get("CLEARML_API_ACCESS_KEY")):
        raise UserError("ClearML has no credentials. Run `clearml-init`, or set CLEARML_OFFLINE_MODE=1.")


@contextmanager
def follow(run_folder: Path, sweep_folder: Path | None = None) -> Iterator[None]:
    yield


def open_sweep(sweep_folder: Path) -> None:
    """Creates the summary task that the sweep's runs are grouped under."""


def close_sweep(sweep_folder: Path) -> None:
    """Sends the sweep's table and figures."""
