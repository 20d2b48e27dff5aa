"""Holds a model to the contract in models/base.py by trying it on an example, whatever it says of itself."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from models.base import pick
from tasks.base import Task
from tasks.examples import Examples
from training.batches import Batches
from training.errors import UserError


def longest_input(examples: Examples) -> Tensor:
    return Batches(examples, [examples.lengths.argmax()[None]])[0].inputs


def needs_causal_model(task: Task) -> bool:
    return task.kind == "sequence" or task.predicts_input


@contextmanager
def _trying(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    with torch.no_grad():
        model.eval()
        try:
            yield
        finally:
            model.train(was_training)


def _output(model: nn.Module, inputs: Tensor, lengths: Tensor | None = None, at: Tensor | None = None) -> object:
    """Any random positions are the same each time, and the random state is left as it was."""
    device = inputs.device
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        return model(inputs, lengths, at)


def _logits(model: nn.Module, inputs: Tensor, lengths: Tensor | None = None, at: Tensor | None = None) -> Tensor:
    """An edited trainer may take them from a tuple."""
    return tree_leaves(_output(model, inputs, lengths, at))[0]


def _differ(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).abs().max() > 1e-4 * first.abs().max())


def check_causal(model: nn.Module, task: Task, inputs: Tensor) -> None:
    with _trying(model):
        _logits(model, inputs)  # lazy layers get their weights
        blank = [parameter for parameter in model.parameters() if not parameter.any()]
        generator = torch.Generator().manual_seed(0)
        for parameter in blank:  # weights that start at zero would hide what flows through them
            parameter.copy_(0.1 * torch.randn(parameter.shape, generator=generator))
        looks_ahead = _looks_ahead(model, task, inputs)
        for parameter in blank:
            parameter.zero_()
    if looks_ahead:
        raise UserError(
            f"The model ({type(model).__name__}) is not causal: its output changed with a later token. "
            f"It cannot be used with {task.name}: it could read its targets off the input."
        )


def _looks_ahead(model: nn.Module, task: Task, inputs: Tensor) -> bool:
    """In any of the ways in which a run calls it."""
    if _sees_later_tokens(model, task, inputs, None, None):
        return True
    lengths = torch.tensor([inputs.shape[1]], device=inputs.device)
    all_but_the_first = torch.arange(1, inputs.shape[1], device=inputs.device)[None]
    for arguments in (lengths, None), (None, all_but_the_first), (lengths, all_but_the_first):
        with suppress(Exception):  # training will show why, if it matters
            if _sees_later_tokens(model, task, inputs, *arguments):
                return True
    return False


def _sees_later_tokens(model: nn.Module, task: Task, inputs: Tensor, lengths: Tensor | None, at: Tensor | None) -> bool:
    length = inputs.shape[1]
    logits = _logits(model, inputs, lengths, at)
    skipped = 0 if at is None else 1
    others = -inputs if inputs.is_floating_point() else 2 + (inputs - 1) % (len(task.vocabulary) - 2)
    for cut in {1 + skipped, length // 2, length // 2 + 1, length - 1} & set(range(1 + skipped, length)):
        changed = torch.cat([inputs[:, :cut], others[:, cut:]], 1)
        before = slice(cut - skipped)
        if _differ(logits[:, before], _logits(model, changed, lengths, at)[:, before]):
            return True
    return False


def doubts(model: nn.Module, inputs: Tensor, is_padded: bool) -> list[str]:
    """Warnings on what does not keep to the contract, and may yet be meant."""
    with _trying(model):
        try:
            logits = _output(model, inputs)
        except Exception:  # training will show why, if it matters
            return []
        if not isinstance(logits, Tensor) or logits.shape[:-1] != inputs.shape[:2]:
            found = f"the shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            return [f"the model returns {found}, where models/base.py asks for (batch, T, classes) logits."]
        warnings = [_check_shortcut(model, inputs, logits)]
        if is_padded and not getattr(model, "random_positions", False):  # which are drawn by the batch's shape
            with suppress(Exception):
                warnings.append(_check_padding(model, inputs))
    return list(filter(None, warnings))


def _check_padding(model: nn.Module, inputs: Tensor) -> str | None:
    length = inputs.shape[1] // 2 + 1
    padded = inputs.clone()
    padded[:, length:] = 0
    if _differ(_logits(model, inputs[:, :length]), _logits(model, padded, torch.tensor([length]))[:, :length]):
        return "padding changes the model's logits, so its scores depend on the batches. See models/base.py."
    return None


def _check_shortcut(model: nn.Module, inputs: Tensor, logits: Tensor) -> str | None:
    """Computing only the positions `at` is a speed trick. A model that cannot do it gets to compute them all."""
    at = torch.tensor([[inputs.shape[1] - 1]])
    expected = pick(logits, at)
    try:
        found = _logits(model, inputs, None, at)
    except (RuntimeError, IndexError):
        found = None
    if found is not None and found.shape == expected.shape:
        if _differ(expected, found):
            return "the model's logits `at` a position are not those that it gives for all. See models/base.py."
        return None

    forward = model.forward

    def forward_everywhere(inputs: Tensor, lengths: Tensor | None = None, at: Tensor | None = None) -> Tensor:
        return pick(forward(inputs, lengths, None), at)

    model.forward = forward_everywhere
    return "the model cannot compute only the positions `at`, so it computes them all. That is only slower."
