"""What a run prints, and the signals that it listens to."""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

tqdm.set_lock(threading.RLock())  # its default is shared between processes, and leaks when a worker is stopped


def percent(share: float | None) -> str:
    """Only a perfect score reads 100.0%."""
    return "-" if share is None else f"{min(share, 0.999) if share < 1 else share:.1%}"


class _Tee(io.TextIOBase):
    def __init__(self, log: TextIO, screen: TextIO | None) -> None:
        self.log, self.screen, self.pending = log, screen, ""

    def write(self, text: str) -> int:
        self.log.write(text)
        lines, newline, self.pending = (self.pending + text).rpartition("\n")
        if newline and self.screen:
            with suppress(OSError):  # a closed terminal or pipe is no reason to lose the run
                if sys.__stderr__ and self.screen.isatty():
                    with tqdm.external_write_mode(file=sys.__stderr__):  # above the progress bar
                        print(lines, file=self.screen, flush=True)
                else:
                    print(lines, file=self.screen, flush=True)
        return len(text)


@contextmanager
def logged_to(path: Path, quiet: bool) -> Iterator[None]:
    """Whatever is printed goes to the file, and to the screen unless `quiet`."""
    with (
        path.open("a", encoding="utf-8", buffering=1) as log,
        redirect_stdout(_Tee(log, None if quiet else sys.stdout)),
        redirect_stderr(_Tee(log, None if quiet else sys.stderr)),
    ):
        yield


def bar_options(quiet: bool) -> dict[str, Any]:
    """For a progress bar that shows on a terminal only, and stays out of the log."""
    return {"file": sys.__stderr__, "disable": quiet or None, "leave": False}


@contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C, SIGTERM and Slurm's SIGUSR2, to be acted on between steps."""
    caught: list[int] = []
    names = ("SIGINT", "SIGTERM", "SIGUSR2") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    previous = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
