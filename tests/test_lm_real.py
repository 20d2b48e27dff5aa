"""evaluate_lm.py with a real model: in its own process, and behind `transformers serve` on loopback."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import generate, python

pytestmark = pytest.mark.slow
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = ["sizes=[8,16]", "examples=2", "model.max_tokens=12"]


@pytest.fixture
def model(monkeypatch):
    """Downloads the model. After that, nothing needs more than loopback."""
    from huggingface_hub import snapshot_download

    folder = snapshot_download(MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_UPDATE_CHECK", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    for name in [name for name in os.environ if name.startswith("OPENAI_") or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    return folder


@pytest.fixture
def project(tmp_path):
    return generate(tmp_path, "--study", "pretrained-lm")


@pytest.fixture
def url(model, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--device", "cpu", "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--no-continuous-batching"]
    with (tmp_path / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 240
            while True:
                assert server.poll() is None and time.monotonic() < deadline, (tmp_path / "server.log").read_text()
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def rows(project):
    return list(csv.DictReader((project / "sweep.csv").read_text().splitlines()))


def replies(project, row):
    lines = (project / "outputs/pretrained-lm" / row["run_id"] / "replies.jsonl").read_text().splitlines()
    return {(each["n"], each["index"]): (each["text"].strip(), each["ending"]) for each in map(json.loads, lines)}


def test_a_padded_batch_and_a_server_give_the_same_replies(project, url):
    python(project, "evaluate_lm.py", *SMALL, "--only", "index")
    python(project, "evaluate_lm.py", *SMALL, f"model.url={url}", "--only", "index")
    served, local = sorted(rows(project), key=lambda row: not row["model.url"])
    assert served["status"] == local["status"] == "completed" and not local["model.url"]
    assert replies(project, served) == replies(project, local)
    assert len(replies(project, local)) == 4 and all(text for text, _ in replies(project, local).values())
    python(project, "plot_results.py", "--output-dir", "figures")
    assert list(project.glob("figures/*.png"))


def test_a_spent_budget_is_wrong_and_a_long_prompt_is_not_cut(project, model):
    small = ["sizes=[8,128]", "examples=1", "model.max_tokens=2", "context_length=300", f"model.name={model}"]
    done = python(project, "evaluate_lm.py", *small, "--only", "parity")
    (row,) = rows(project)
    assert (row["test_8_out_of_tokens"], row["test_8_sequence_accuracy"]) == ("1", "0.0")
    assert (row["test_128_too_long"], row["test_128_sequence_accuracy"]) == ("1", "")
    assert "Not scored at n = 128" in done.stdout


@pytest.mark.parametrize(
    ("override", "message"),
    [("model.name=./nowhere", "cannot be loaded"), ("model.reasoning_effort=high", "would have no effect")],
)
def test_a_model_that_cannot_do_it_gets_one_message(project, model, override, message):
    done = python(project, "evaluate_lm.py", *SMALL, override, "--only", "parity", status=2)
    assert message in done.stderr and "Traceback" not in done.stderr and not (project / "outputs").exists()
