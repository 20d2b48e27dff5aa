"""What a run, a sweep and sync.py call to have folders mirrored to ClearML.

Nothing here imports clearml. The SDK reseeds random generators, patches libraries and can wait for hours, so it lives
in a process of its own (tracking/process.py), which only reads what a run writes and can be killed.
"""

import json
import os
import re
import shlex
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE, Popen

from training.errors import UserError
from training.run_folder import shown

PATIENCE = 15  # seconds that the server may take to answer one request
LAST_CALL = 45  # seconds that a finished run waits for its mirror, plus `upload_seconds` for its checkpoint
PAUSE = 300  # seconds without another attempt, after a fault
FAULT_FILE = "clearml.fault"  # in a sweep folder: why and when tracking last failed, for its runs on any machine
INHERITED_TASK = r"(CLEARML|TRAINS)_(PROC_MASTER_ID|TASK_ID|DEFERRED_TASK_INIT)$"

NO_CREDENTIALS = """ClearML has no credentials on this machine. Do one of these:
  - create credentials in ClearML's web app (Settings > Workspace) and paste them into `clearml-init`
  - set CLEARML_API_ACCESS_KEY and CLEARML_API_SECRET_KEY (and CLEARML_API_HOST for your own server)
  - train with CLEARML_OFFLINE_MODE=1 or logger=none, and send the runs later with `python sync.py`"""


def setting(name: str) -> str:
    return (os.environ.get(f"CLEARML_{name}") or os.environ.get(f"TRAINS_{name}", "")).strip()


def is_offline() -> bool:
    return setting("OFFLINE_MODE").lower() not in ("", "0", "n", "no", "f", "false", "off")


def upload_seconds(path: Path) -> float:
    return path.stat().st_size / 500_000 if path.exists() else 0


def check_credentials() -> None:
    if find_spec("clearml") is None:
        raise UserError("ClearML is not installed. Run `pip install clearml`, or train with logger=none.")
    if is_offline() or setting("AUTH_TOKEN") or setting("CONFIG_PATH"):
        return
    files = [setting("CONFIG_FILE")] if setting("CONFIG_FILE") else ["~/clearml.conf", "~/trains.conf"]
    paths = [Path(os.path.expanduser(file)) for file in files]
    stored = "\n".join(
        path.read_text(errors="replace") for path in paths if path.is_file() and os.access(path, os.R_OK)
    )
    stored = re.sub(r"(?m)^\s*(#|//).*", "", stored)
    for key in ("access_key", "secret_key"):
        if not setting(f"API_{key.upper()}") and not re.search(rf'{key}"?\s*[:=]\s*"?[^\s"]|\binclude\s', stored):
            raise UserError(NO_CREDENTIALS)


class Mirror:
    """Runs the mirror process. It takes the end of its stdin to mean that we are done, or have been killed."""

    def __init__(self, command: str, *folders: Path | None) -> None:
        self.arguments = [command, *(str(folder.resolve()) for folder in folders if folder)]
        self.process: Popen[bytes] | None = None
        self.ended = threading.Event()

    def reports(self) -> Iterator[tuple[str, str]]:
        # Without these, the SDK would adopt the task of whoever started us.
        env = {key: value for key, value in os.environ.items() if not re.match(INHERITED_TASK, key)}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), env.get("PYTHONPATH")]))
        env["OMP_NUM_THREADS"] = "1"
        command = [sys.executable, "-P", "-m", "tracking.process", *self.arguments]
        try:
            # In a session of its own it is spared the terminal's Ctrl-C, and lives to record the interruption.
            with (
                tempfile.TemporaryFile() as chatter,
                Popen(command, stdin=PIPE, stdout=PIPE, stderr=chatter, env=env, start_new_session=True) as process,
            ):
                self.process = process
                if self.ended.is_set():
                    self.end()
                try:
                    yield from (json.loads(line) for line in process.stdout or [])
                    status = process.wait()
                finally:
                    process.kill()
                if status == 1:  # a traceback, whose last line says why
                    chatter.seek(0)
                    yield "fault", chatter.read().decode(errors="replace").strip().rpartition("\n")[2]
                elif status:
                    yield "fault", "the mirror was too slow, or was killed"
        except OSError as error:
            yield "fault", f"the mirror could not start: {error}"

    def end(self) -> None:
        self.ended.set()
        if self.process and self.process.stdin:
            self.process.stdin.close()

    def kill(self) -> None:
        if self.process:
            self.process.kill()


def warning(fault: str, folder: Path) -> str:
    remedy = f"python sync.py {shlex.quote(shown(folder))}"
    return f"Warning: ClearML is behind ({fault}). Nothing is lost; send the rest later with: {remedy}\n"


def note_fault(fault: str, sweep: Path) -> None:
    with suppress(OSError):
        (sweep / FAULT_FILE).write_text(fault, errors="replace")


def pause_left(sweep: Path | None) -> float:
    try:
        return max(0, (sweep / FAULT_FILE).stat().st_mtime + PAUSE - time.time()) if sweep else 0
    except OSError:
        return 0


@contextmanager
def follow(run_folder: Path, sweep_folder: Path | None = None) -> Iterator[None]:
    """Mirrors the folder while the block runs. At its end, a folder without result.json counts as interrupted."""
    mirror = Mirror("follow", run_folder, sweep_folder)

    def supervise() -> None:
        pause, said = pause_left(sweep_folder), set()
        while not (pause and mirror.ended.wait(pause)):
            pause = 0
            for kind, text in mirror.reports():
                pause = PAUSE if kind == "fault" else pause
                if sweep_folder and kind == "fault":
                    note_fault(text, sweep_folder)
                elif not sweep_folder and kind not in said:
                    print(warning(text, run_folder) if kind == "fault" else f"ClearML: {text}\n", end="", flush=True)
                    said.add(kind)
            if not pause:
                return

    supervisor = threading.Thread(target=supervise, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        mirror.end()
        try:
            supervisor.join(LAST_CALL + upload_seconds(run_folder / "best.pt"))
        finally:
            mirror.kill()
            supervisor.join(PATIENCE)


class TrackedSweep:
    """Keeps the summary task running, and gives the sweep's one warning: runs print to their logs, perhaps far away."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.screen, self.mirror = folder, sys.stdout, Mirror("open", folder)
        self.opened, self.closing, self.closed = threading.Event(), threading.Event(), threading.Event()
        self.keeper = threading.Thread(target=self.keep, daemon=True)
        self.watcher = threading.Thread(target=self.watch, daemon=True)
        self.keeper.start()
        self.watcher.start()

    def keep(self) -> None:
        for kind, text in self.mirror.reports():
            if kind == "place":
                print(f"ClearML: {text}", file=self.screen, flush=True)
            elif not self.closing.is_set():
                note_fault(text, self.folder)
            self.opened.set()

    def watch(self) -> None:
        last = False
        while not last:
            last = self.closed.wait(1)
            with suppress(OSError):
                if fault := (self.folder / FAULT_FILE).read_text(errors="replace"):
                    print(warning(fault, self.folder), end="", file=self.screen, flush=True)
                    return

    def close(self) -> None:
        self.closing.set()
        self.mirror.kill()  # or it would record an interruption when we exit
        self.keeper.join()
        for kind, text in Mirror("sync", self.folder).reports():
            if kind == "fault":
                note_fault(text, self.folder)
        self.closed.set()
        self.watcher.join()


open_sweeps: dict[Path, TrackedSweep] = {}


def open_sweep(sweep_folder: Path) -> None:
    """Starts the summary task that the runs are grouped under. If we exit without `close_sweep`, it is aborted."""
    with suppress(OSError):
        (sweep_folder / FAULT_FILE).unlink()
    open_sweeps[sweep_folder] = TrackedSweep(sweep_folder)
    open_sweeps[sweep_folder].opened.wait(LAST_CALL)


def close_sweep(sweep_folder: Path) -> None:
    """Sends the sweep's table, its figures and its status, and whatever its runs could not."""
    open_sweeps.pop(sweep_folder).close()
