"""The layers of a generated project, and what it takes to add to it."""

import ast
import re
import shutil
from collections import Counter

import pytest
import yaml

from support import generate, python, result_of, run_folders, tiny, trainite
from trainite import catalog
from trainite.answers import Answers
from trainite.rendering import TEMPLATES, render, template_paths
from trainite.writing import write_files

# Each may import those before it. The entry points, which are the other top-level files, may import anything.
ORDER = ["formats", "config", "crasp", "tasks", "models", "training", "gpu", "trainer", "sweeping", "analysis", "lm"]
MAY_IMPORT = {layer: set(ORDER[: place + 1]) for place, layer in enumerate(ORDER)}
MAY_IMPORT["analysis"] -= {"tasks", "models", "gpu", "trainer", "sweeping"}
MAY_IMPORT["tracking"] = {"formats", "config", "training", "tracking"}
MAY_IMPORT["agents"] = MAY_IMPORT["sweeping"] | {"tracking", "agents"}  # it joins the two, as an entry point does
SOURCES = {path: ast.parse((TEMPLATES / path).read_bytes()) for path in template_paths() if path.endswith(".py")}


def top_of(path):
    return path.split("/")[0].removesuffix(".py")


def imported_by(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")[0]


def test_imports_never_point_against_the_flow_of_data():
    own = set(map(top_of, SOURCES))
    assert MAY_IMPORT.keys() <= own
    for path, tree in SOURCES.items():
        if "/" in path and top_of(path) != "tests":
            assert top_of(path) in MAY_IMPORT, f"{path} is in no layer"
        allowed = MAY_IMPORT.get(top_of(path), own)
        assert set(imported_by(tree)) & own <= allowed, path


def test_one_class_is_named_task_and_at_most_one_run():
    classes = [node for tree in SOURCES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    counts = Counter(node.name for node in classes)
    assert counts["Task"] == 1 and counts["Run"] <= 1


FAMILY = """
from torch import nn
from models.base import Model, pick

class Bag(Model):
    family = "bag"

    def __init__(self, vocab_size: int, num_classes: int, hidden_size: int = 8):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, hidden_size)
        self.head = nn.Linear(hidden_size, num_classes)

    def forward(self, inputs, lengths=None, at=None):
        return self.head(pick(self.embedding(inputs).cumsum(1), at))
"""


def test_a_new_family_is_one_file_and_one_entry(tmp_path, monkeypatch):
    templates = shutil.copytree(TEMPLATES, tmp_path / "templates", ignore=shutil.ignore_patterns(".*_cache"))
    (templates / "models/bag.py").write_text(FAMILY)
    entry = catalog.Model(
        name="bag", summary="", files=["models/bag.py"], model="_target_: models.bag.Bag\nhidden_size: 8"
    )
    models = (*catalog.models(), entry)
    monkeypatch.setattr(catalog, "models", lambda: models)
    files = render(Answers("exp", ("counting",), ("bag",)), templates)
    assert [path for path in files if path.startswith("models/")] == [
        f"models/{name}.py" for name in ("__init__", "bag", "base")
    ]
    assert yaml.safe_load(files["config.yaml"])["model"] == {"_target_": "models.bag.Bag", "hidden_size": 32}
    write_files(tmp_path / "exp", files)
    python(tmp_path / "exp", "main.py", "trainer.max_steps=2", "data.eval_size=4", "logger=none")
    assert result_of(run_folders(tmp_path / "exp")[0])["parameters"] == 6 * 32 + 33 * 2


@pytest.mark.slow
def test_a_minimal_project_trains_sweeps_and_plots_and_grows_without_making_runs_stale(tmp_path):
    project = generate(tmp_path, "--dataset", "dyck", "--minimal")
    assert not re.search(r"clearml[>\"]=|submitit>", (project / "pyproject.toml").read_text())
    assert not re.search("sync.py|executor slurm|report.html|theories.yaml", (project / "README.md").read_text())
    sweep = ["sweep.py", *tiny(), "--seeds", "0,1", "--workers", "1"]
    python(project, *sweep)
    python(project, "plot_results.py")
    assert (project / "figures/paper.png").exists() and not (project / "figures/report.html").exists()
    assert "add --feature clearml" in python(project, "main.py", "logger=clearml", status=2).stderr
    assert "add --feature slurm" in python(project, *sweep[:-2], "--executor", "slurm", status=2).stderr

    usual = [feature.name for feature in catalog.features() if feature.default]
    assert "stale" not in trainite(project, "add", "--feature", *usual).stdout
    for path, content in render(Answers("exp", ("dyck",))).items():
        assert path == "README.md" or (project / path).read_bytes() == content, path
    assert "2 completed" in python(project, *sweep, "--dry-run").stdout


@pytest.mark.parametrize("feature", ["none", *(feature.name for feature in catalog.features())])
def test_each_feature_stands_alone(tmp_path, feature):
    files = render(Answers("exp", minimal=True, features=() if feature == "none" else (feature,)))
    write_files(tmp_path, files)
    python(tmp_path, "-m", "ruff", "check", "--no-cache")
    python(tmp_path, "-m", "ruff", "format", "--no-cache", "--diff")
    for path in files.keys() & SOURCES.keys():
        for node in ast.walk(ast.parse(files[path])):
            if isinstance(node, ast.ImportFrom):
                module = node.module.replace(".", "/")
                needed = {f"{module}.py", *(f"{module}/{alias.name}.py" for alias in node.names)}
                assert needed & SOURCES.keys() <= files.keys(), path
