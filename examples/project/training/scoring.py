"""Scoring a model on splits, during training and after it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine

from tasks.examples import Examples
from training import audit, checkpoints, samples
from training.batches import Batches
from training.console import percent
from training.experiment import Experiment
from training.sampling import stream

Scores = dict[str, Any]


@contextmanager
def evaluating(experiment: Experiment) -> Iterator[None]:
    """No dropout, and random positions from a stream of their own: scoring is repeatable and leaves training alone."""
    device, was_training = experiment.device, experiment.model.training
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.manual_seed(stream(experiment.config.seed, "evaluation").initial_seed())
        experiment.model.eval()
        yield
        experiment.model.train(was_training)


def score(evaluator: Engine, experiment: Experiment, examples: Examples) -> Scores:
    batches = Batches(examples, examples.groups(experiment.config.data.eval_batch_tokens), experiment.device)
    with evaluating(experiment):
        found = evaluator.run(batches, epoch_length=len(batches)).metrics
    scores = {name: value.squeeze().tolist() if hasattr(value, "tolist") else value for name, value in found.items()}
    chance = audit.chance(experiment.task, examples)
    normalized = (scores["sequence_accuracy"] - chance) / (1 - chance) if chance < 1 else None
    return scores | {"chance": chance, "normalized_accuracy": normalized}


def score_checkpoint(
    evaluator: Engine, experiment: Experiment, path: Path, splits: dict[str, Examples]
) -> tuple[int, dict[str, Scores], list[dict[str, str]]]:
    """Prints and returns the checkpoint's step, its scores on each split, and some of its predictions."""
    task, data = experiment.task, experiment.data
    saved = checkpoints.read_for(experiment, path)
    checkpoints.load_into(experiment.model, saved["model"], path)
    seen = audit.overlap(task, splits, data.seen(saved["step"], saved["stage_starts"]))
    scores, predictions = {}, []
    for name, examples in splits.items():
        found = score(evaluator, experiment, examples)
        scores[name] = {"examples": len(examples), **found, "seen_in_training": seen[name]}
        if count := experiment.config.trainer.log_samples:
            with evaluating(experiment):
                rows = samples.predictions(experiment.model, task, examples[:count], experiment.device)
            predictions += [{"split": name, **row} for row in rows]
            print(f"\nPredictions on {name}:", "\n\n".join(map(samples.show, rows)), sep="\n")

    heading = f"Accuracy by {'length' if data.lengths else 'split'}, with {path.name} (step {saved['step']})"
    print(f"\n{heading}:\n{table(scores)}")
    new_tokens = audit.new_token_warnings(task, splits, data.seen(saved["step"], saved["stage_starts"]))
    for warning in audit.overlap_warnings(seen) + new_tokens:
        print(warning)
    return saved["step"], scores, predictions


def table(scores: dict[str, Scores]) -> str:
    columns = {
        "sequence": "sequence_accuracy",
        "token": "token_accuracy",
        "chance": "chance",
        "normalized": "normalized_accuracy",
        "in training": "seen_in_training",
    }
    rows = {"split": list(columns)} | {
        name: [percent(each[key]) for key in columns.values()] for name, each in scores.items()
    }
    width = max(map(len, rows))
    return "\n".join(f"  {name:<{width}}" + "".join(f"{cell:>13}" for cell in cells) for name, cells in rows.items())
