"""Both promises, held against a project that 0.1.0 generated. The archive is never made again.

It has every dataset, model and study, and what a user would add:
- edits in trainer.py (a metric and a handler), models/attention.py, tasks/dyck.py and sweeping/lines.py (a colour);
- my_script.py, on the Python names in the manual;
- a finished sweep (sweeps/finished.yaml, sweep.csv) and an interrupted one (sweeps/stopped.yaml, stopped.csv).
Its .trainite/rendered.zip is the release's code without those edits.
"""

import csv
import json
import shlex
import shutil
import tarfile
import zipfile

import numpy
import pytest
import torch
from PIL import Image

from support import REPOSITORY, python, result_of, tiny, trainite

INTERFACE = REPOSITORY / "tests/release_interface.py"
RUNS = "outputs/softmax__dyck"
FINISHED, INTERRUPTED = f"{RUNS}/v1-f209a7d1b164", f"{RUNS}/v1-1685dd377159"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    parent = tmp_path_factory.mktemp("stored")
    with tarfile.open(REPOSITORY / "tests/fixtures/release-0.1.0.tar.xz") as archive:
        archive.extractall(parent, filter="data")
    return parent / "old"


@pytest.fixture(scope="module")
def release(stored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with zipfile.ZipFile(stored / ".trainite/rendered.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def today(release, tmp_path_factory):
    """What the command in the release's README generates now."""
    parent = tmp_path_factory.mktemp("today")
    command = (release / "README.md").read_text().splitlines()[-2]
    trainite(parent, *shlex.split(command)[1:])
    return parent / "old"


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def weights(folder):
    saved = torch.load(folder / "last.pt", weights_only=True)
    return {name: tensor.tolist() for name, tensor in saved["model"].items()}


def test_every_public_name_flag_and_key_takes_what_it_took(release, today, tmp_path):
    listing = tmp_path / "names.json"
    listing.write_text(python(release, INTERFACE).stdout)
    before = json.loads(listing.read_text())
    now = json.loads(python(today, INTERFACE, listing).stdout)
    assert {"trainer:Trainer.fit", "tasks.graphs.EdgeExistence", "sweep:main", "config:Config"} <= before.keys()

    for name, old in before.items():
        assert old.get("keys", {}).items() <= now[name].get("keys", {}).items(), name
        if "parameters" not in old:
            continue
        old_parameters = list(old["parameters"].items())
        new_parameters = list(now[name]["parameters"].items())
        if name.endswith(":main"):  # flags are typed by name, and what they fall back on is tested by running them
            assert old["parameters"].keys() <= now[name]["parameters"].keys(), name
        else:
            assert new_parameters[: len(old_parameters)] == old_parameters, name
        assert "required" not in dict(new_parameters[len(old_parameters) :]).values(), name


def test_the_generators_flags(tmp_path):
    flags = "--dataset boolean,sparse,graph,graphs,khop --study retrieval --trainer decoder-trainer --logger clearml"
    flags += " --model transformer,basic-transformer,rope-transformer,uniform-attention,nope"
    flags += " --early-stopping --no-constant-lr --output-root runs --run-name mine --force"
    trainite(tmp_path, "init", "exp", *flags.split(), "--dry-run")
    trainite(tmp_path, "init", "exp", *flags.split())
    project = tmp_path / "exp"
    trainite(project, "add", "--dataset", "dyck", "--model", "softmax", "--study", "depth-hierarchy", "--dry-run")
    assert "up to date" in trainite(project, "update", "--dry-run").stdout
    assert "dyck" in trainite(project, "list").stdout


COMMANDS = [
    "show_data.py --jsonl 2 --n 10",
    "show_data.py configs/majority.yaml --label",
    "sweep.py sweeps/finished.yaml --depths 2 --seeds 1 --workers 1 --executor local --output-csv one.csv",
    "sweep.py --dims 8 --lrs 1e-3 --epochs 1 data.train_size=8 --retry-failed --rerun-stale --dry-run --only seed=0",
    f"evaluate.py {FINISHED} --lengths 14 18-20 --checkpoint last --device cpu",
    f"main.py --resume {FINISHED}",
    "plot_results.py --input-csv one.csv --output-dir a --x length --line depth --facet seed --split val test_16",
    "plot_results.py --input-csv one.csv --output-dir b --metric loss --width 4 --theories theories.yaml",
    "plot_results.py --input-csv one.csv --output-dir c --x seed --y dataset --best-over depth",
    "evaluate_lm.py lm/settings.yaml examples=2 --output-csv lm.csv --dry-run --only parity",
    "sync.py --help",
]


@pytest.mark.slow
def test_the_releases_commands_work_in_a_new_project(stored, today, tmp_path):
    project = shutil.copytree(today, tmp_path / "new")
    shutil.copy(stored / "sweeps/finished.yaml", project / "sweeps")
    for command in COMMANDS:
        assert python(project, *command.split(), input="1 0 1\n").stdout, command
    assert all(list(project.glob(f"{folder}/*.png")) for folder in "abc")


TRAIN = """
import json, sys
import main
for number, settings in enumerate(json.loads(sys.argv[1])):
    assert main.main((*settings, f"output.root={sys.argv[2]}", f"output.run_name=r{number}", "logger=none")) == 0
"""
RECIPES = [
    tiny("model.dropout=0.1", "model.random_positions=true", "trainer.use_lr_scheduler=true", "trainer.warmup_steps=4"),
    ["configs/counting.yaml", *tiny("data.curriculum=[4-6]", "data.train_size=52", "seed=3")],
    ["configs/majority.yaml", *tiny("model.positions=shaw", "model.causal=false", "optimizer.weight_decay=0.1")],
    ["configs/binary-add.yaml", *tiny("model.positions=rope", "model.tie_embeddings=true")],
    ["configs/k-hop.yaml", *tiny("model.attention=uniform", "model.positions=sinusoidal", "data.disjoint=true")],
    ["configs/file.yaml", "trainer.max_steps=10"],
    # Wide enough for oneDNN, on the processors that use it.
    ["configs/index.yaml", *tiny("model.hidden_size=128", "model.feedforward_dim=1024", "data.batch_size=16")],
]


def test_the_same_seed_gives_the_releases_losses_and_weights(release, today, tmp_path):
    for name, project in (("before", release), ("now", today)):
        python(project, "-c", TRAIN, json.dumps(RECIPES), tmp_path / name)
    for number in range(len(RECIPES)):
        (before,) = tmp_path.glob(f"before/r{number}/*")
        (now,) = tmp_path.glob(f"now/r{number}/*")
        assert weights(now) == weights(before), number
        old_lines = (before / "metrics.jsonl").read_text().splitlines()
        new_lines = (now / "metrics.jsonl").read_text().splitlines()
        for old, new in zip(old_lines, new_lines, strict=True):
            assert json.loads(old).items() <= json.loads(new).items(), number


def test_an_update_keeps_every_edit_and_every_run(stored, tmp_path):
    before = shutil.copytree(stored, tmp_path / "before")
    project = shutil.copytree(stored, tmp_path / "project")
    printed = trainite(project, "update").stdout
    assert "analysis/lines.py  (with your edits to sweeping/lines.py)" in printed
    assert "4 finished and 1 unfinished runs" in printed and "--keep-stale" in printed

    # The script reads the table, draws the figures, and runs the edited attention.
    said = python(project, "my_script.py", FINISHED).stdout
    assert json.loads(said) == json.loads(python(before, "my_script.py", FINISHED).stdout)
    pixels = numpy.asarray(Image.open(project / "mine/length.png").convert("RGB"))
    assert (pixels == (0x12, 0x34, 0x56)).all(-1).any()

    python(project, "evaluate.py", FINISHED)
    scores = json.loads((project / FINISHED / "evaluations.jsonl").read_text())["splits"]
    for split, old in result_of(stored / FINISHED)["splits"].items():
        assert {name: scores[split][name] for name in old} == pytest.approx(old, abs=1e-4)

    assert "To run: 0." in python(project, "sweep.py", "sweeps/finished.yaml", "--keep-stale").stdout
    for old, new in zip(table(stored / "sweep.csv"), table(project / "sweep.csv"), strict=True):
        assert old.items() <= new.items()

    # Equal weights show that the edits to the task and the model are trained on.
    for folder in (before, project):
        assert "Resuming from step 11" in python(folder, "main.py", "--resume", INTERRUPTED).stdout
    assert weights(project / INTERRUPTED) == weights(before / INTERRUPTED)
    assert '"step": 100, "split": "weights"' in (project / INTERRUPTED / "metrics.jsonl").read_text()
    assert "top_logit" in result_of(project / INTERRUPTED)["splits"]["val"]


def test_an_edit_that_cannot_be_carried_is_a_conflict_and_nothing_is_lost(stored, tmp_path):
    project = shutil.copytree(stored, tmp_path / "project")
    views = (project / "sweeping/views.py").read_text().replace("sweeping.results import", "my_results import")
    (project / "sweeping/views.py").write_text(views)
    (project / "sweeping/markup.py").write_text((project / "sweeping/markup.py").read_text(), encoding="utf-16")
    (project / "sweeping/webpage.py").unlink()
    (project / "analysis.py").write_text("mine = True")

    printed = trainite(project, "update", status=1).stdout
    assert printed.endswith("Resolve the conflicts in analysis.py, analysis/views.py, sweeping/markup.py.\n")
    assert "my_results import" in (project / "analysis/views.py").read_text()
    assert (project / ".trainite/backups/1/sweeping/views.py").read_text() == views
    assert (project / "sweeping/markup.py").exists()
    assert not (project / "analysis/webpage.py").exists()


def test_an_edit_to_the_part_of_the_step_that_became_a_function_is_a_conflict(stored, tmp_path):
    project = shutil.copytree(stored, tmp_path / "old")
    path, line = project / "trainer.py", "        loss.backward()\n"
    path.write_text(
        path.read_text().replace(line, line + "        if engine.state.iteration % 2:\n            return loss\n")
    )
    assert "conflict  trainer.py" in trainite(project, "update", status=1).stdout


def test_a_name_that_both_sides_added_is_a_conflict_and_an_import_in_use_stays(stored, tmp_path):
    project = shutil.copytree(stored, tmp_path / "old")
    config, line = project / "config.py", "class Config(Section):\n"
    config.write_text(config.read_text().replace(line, line + "    init_from: str | None = None\n"))
    trainer, line = project / "trainer.py", "        self.progress = Progress()\n"
    trainer.write_text(trainer.read_text().replace(line, line + "        self.began = time.time()\n"))
    output = trainite(project, "update", status=1).stdout
    assert "conflict  config.py" in output and "merged    trainer.py" in output
    assert config.read_text().count("have each added Config.init_from") == 2
    assert "\nimport time\n" in trainer.read_text()


@pytest.mark.slow
def test_a_run_on_quoted_tab_separated_text_opens_as_it_was_read_and_joins_no_new_seed(stored, tmp_path):
    project = shutil.copytree(stored, tmp_path / "old", ignore=shutil.ignore_patterns("outputs"))
    (project / "a.tsv").write_text('input\ttarget\n"01"\tyes\n"10"\tno\n')
    settings = ["task.train=a.tsv", "task.val=a.tsv", "task.test=null", "trainer.max_steps=2", "logger=none"]
    command = ["sweep.py", "configs/file.yaml", *settings, "--workers", "1"]
    python(project, *command)
    (folder,) = project.glob("outputs/*/v1-*")
    trainite(project, "update")
    assert "Accuracy by split" in python(project, "evaluate.py", folder).stdout
    assert "other tokens or labels" in python(project, *command, "--keep-stale", status=1).stdout
