"""Examples and predictions as readable text."""

from typing import Any

import torch
from torch import Tensor, nn

from tasks.base import EOS, Target, Task
from tasks.examples import Examples
from training.batches import Batches

SHOWN_TOKENS = 64  # of a generated answer; each costs a pass through the model


def text(targets: list[Target]) -> str:
    return " ".join(
        "{" + " ".join(each) + "}" if isinstance(each, list) else each for each in targets if each is not None
    )


def shorten(line: str, width: int = 100) -> str:
    return line if len(line) <= width else f"{line[: width // 2 - 3]} ... {line[2 - width // 2 :]}"


def show(row: dict[str, str]) -> str:
    return "\n".join(f"  {key:<10} {shorten(value)}" for key, value in row.items() if key != "split")


def readable(task: Task, example: dict[str, Any]) -> dict[str, str]:
    return {"input": " ".join(task.typed(example)), "target": text(example["target"])}


def decode_greedily(model: nn.Module, task: Task, prompt: Tensor, steps: int, length: int) -> list[int]:
    """Up to `steps` classes after a (T,) prompt, each fed back to the model, which reads `length` positions."""
    inputs = torch.zeros(1, length, dtype=torch.long, device=prompt.device)
    inputs[0, : len(prompt)] = prompt
    answer: list[int] = []
    for at in range(len(prompt) - 1, len(prompt) - 1 + steps):
        if answer:
            inputs[0, at] = task.class_tokens[answer[-1]]
        with torch.random.fork_rng([prompt.device] if prompt.is_cuda else []):  # keeps any random positions fixed
            answer.append(int(model(inputs, None, torch.tensor([[at]], device=prompt.device)).argmax()))
        if task.ends_in_eos and task.classes[answer[-1]] == EOS:
            break
    return answer


@torch.no_grad()
def predictions(model: nn.Module, task: Task, examples: Examples, device: torch.device) -> list[dict[str, str]]:
    """Each example's input and target, beside what the model makes of it."""
    rows = []
    batches = Batches(examples, list(torch.arange(len(examples)).split(1)), device)
    for example, batch, tail in zip(task.spell(examples), batches, examples.tails.tolist(), strict=True):
        if task.kind == "sequence":  # it stops where the target does: any more would be wrong whatever it was
            length, steps = batch.inputs.shape[1], min(tail, SHOWN_TOKENS)
            answer = decode_greedily(model, task, batch.inputs[0, : length - tail + 1], steps, length)
            prediction = " ".join(task.classes[index] for index in answer) + " ..." * (len(answer) == steps < tail)
        else:
            logits = model(batch.inputs, batch.lengths, batch.at)[0]
            guesses = task.spell_targets(logits > 0 if task.kind == "sets" else logits.argmax(-1))
            truth = task.spell_targets(batch.targets[0])
            prediction = text([guess for guess, target in zip(guesses, truth, strict=True) if target is not None])
        rows.append(readable(task, example) | {"prediction": prediction})
    return rows
