"""Which code produced a result."""

import hashlib
import os
import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from training.settings import PROJECT

# Editing these cannot change a result, so it makes no finished run stale.
BYSTANDERS = {"tests", "build", "sweeping", "tracking", "lm", "training/figure.py"}
BYSTANDERS |= {"evaluate.py", "evaluate_lm.py", "plot_results.py", "show_data.py", "sweep.py", "sync.py"}


@cache
def source_hash() -> str:
    """A hash of the project's Python files, as they were when this was first called."""
    digest = hashlib.sha256()
    for parent, folders, files in os.walk(PROJECT):
        here = Path(parent).relative_to(PROJECT)
        if here.parts and (here.as_posix() in BYSTANDERS or _holds_no_source({*folders, *files})):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for path in sorted(here / name for name in files if name.endswith(".py") and not name.startswith(".")):
            if path.as_posix() not in BYSTANDERS:
                source = (PROJECT / path).read_bytes().replace(b"\r\n", b"\n")
                digest.update(path.as_posix().encode() + hashlib.sha256(source).digest())
    return digest.hexdigest()[:16]


def _holds_no_source(names: set[str]) -> bool:
    """A virtual or conda environment, or a run folder."""
    return bool(names & {"pyvenv.cfg", "conda-meta", "metrics.jsonl"})


@cache
def provenance() -> dict[str, Any]:
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=PROJECT, capture_output=True, text=True, timeout=10)
        commit = git.stdout.strip() if git.returncode == 0 else None
    except (OSError, subprocess.TimeoutExpired):
        commit = None
    versions = {"python": platform.python_version()} | {name: version(name) for name in ("torch", "pytorch-ignite")}
    return {"versions": versions, "git_commit": commit, "source_hash": source_hash()}
