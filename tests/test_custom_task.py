"""The task that users edit, and the page that shows how."""

import json
import random
import re

import pytest
import yaml

from support import REPOSITORY, generate, python, result_of, run_folders
from tasks.custom import Custom


@pytest.mark.parametrize("n", [2, 3, 16])
def test_the_starting_task_has_the_right_size_and_balanced_labels(n):
    task, rng = Custom(), random.Random(0)
    inputs = [task.sample_one(n, rng) for _ in range(1000)]
    assert {len(tokens) for tokens in inputs} == {n}
    assert 450 < [task.label(tokens) for tokens in inputs].count("yes") < 550


def test_the_starting_task_compares_the_ends():
    assert [Custom().label(list(text)) for text in ("acba", "aab", "c")] == ["yes", "no", "yes"]


def test_the_task_in_the_docs_is_learned(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs/your-task.md").read_text(), re.DOTALL))
    project = generate(tmp_path, "--dataset", "custom", "--logger", "none")
    (project / "tasks/custom.py").write_text(blocks["python"])
    config = project / "config.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | yaml.safe_load(blocks["yaml"])))

    typed = python(project, "show_data.py", "--label", input="c a * d b\n")
    assert json.loads(typed.stdout)["target"][-1] == "d"
    python(project, "main.py", "trainer.stop_at_accuracy=0.95")
    assert result_of(run_folders(project)[0])["splits"]["val"]["sequence_accuracy"] >= 0.95
