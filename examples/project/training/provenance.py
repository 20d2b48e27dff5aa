"""Which code produced a result."""

import hashlib
import os
import platform
import re
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from training.settings import PROJECT

# Editing these cannot change a result, so it makes no finished run stale.
BYSTANDERS = {"tests", "build", "sweeping", "tracking", "lm", "training/figure.py"}
BYSTANDERS |= {"evaluate.py", "evaluate_lm.py", "plot_results.py", "show_data.py", "sweep.py", "sync.py"}
IMPORT = r"(?m)^\s*(?:from|import) (?:[^(\n]*\([^)]*|.*)"


@cache
def read_sources() -> dict[str, bytes]:
    """The project's Python files as they were at the first call, which should come before they are imported."""
    sources = {}
    for parent, folders, files in os.walk(PROJECT):
        here = Path(parent).relative_to(PROJECT)
        if here.parts and (here.as_posix() in BYSTANDERS or _holds_no_source({*folders, *files})):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        for path in ((here / name).as_posix() for name in files if name.endswith(".py") and name[0] != "."):
            if path not in BYSTANDERS:
                sources[path] = (PROJECT / path).read_bytes().replace(b"\r\n", b"\n")
    return sources


@cache
def source_hash(task: str) -> str:
    """A hash of the code behind runs of this `task._target_`: all of it, but for the other tasks' files."""
    sources = read_sources()
    others = {path for path in sources if re.fullmatch(r"tasks/[^_/][^/]*\.py", path)}
    while True:  # a task's file counts once the target, or an import in a file that counts, names it
        counted = b"\n".join(text for path, text in sources.items() if path not in others).decode(errors="replace")
        named = set(re.findall(r"\w+", " ".join([task, *re.findall(IMPORT, counted)])))
        if not (needed := {path for path in others if Path(path).stem in named}):
            break
        others -= needed
    digests = [(path, hashlib.sha256(sources[path]).hexdigest()) for path in sorted(sources.keys() - others)]
    return hashlib.sha256(repr(digests).encode()).hexdigest()[:16]


def _holds_no_source(names: set[str]) -> bool:
    """A virtual or conda environment, or a run folder."""
    return bool(names & {"pyvenv.cfg", "conda-meta", "metrics.jsonl"})


@cache
def provenance(task: str) -> dict[str, Any]:
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=PROJECT, capture_output=True, text=True, timeout=10)
        commit = git.stdout.strip() if git.returncode == 0 else None
    except (OSError, subprocess.TimeoutExpired):
        commit = None
    versions = {"python": platform.python_version()} | {name: version(name) for name in ("torch", "pytorch-ignite")}
    return {"versions": versions, "git_commit": commit, "source_hash": source_hash(task)}
