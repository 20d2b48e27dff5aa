"""Examples as the padded tensors that a model reads."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from tasks.examples import IGNORE, Examples

CPU = torch.device("cpu")


class Batch(NamedTuple):
    inputs: Tensor  # (batch, T) ids or (batch, T, features), padded on the right
    lengths: Tensor | None  # (batch,); None when nothing is padded
    at: Tensor | None  # (batch, S), each example's last S positions, when only those are scored; None: all T
    targets: Tensor  # (batch, S or T), with a last axis of classes for sets; IGNORE where nothing is scored


class Batches:
    """One batch for each group of rows. Shapes are worked out here at once, so that no step waits for the device."""

    def __init__(self, examples: Examples, groups: list[Tensor], device: torch.device = CPU, static: bool = False):
        self.examples = examples[torch.cat(groups)]
        self.rows = [slice(*ends) for ends in pairwise(accumulate(map(len, groups), initial=0))]
        lengths, tails = self.examples.lengths.tolist(), self.examples.tails.tolist()
        if static:  # the same width, tail and padding for all, so that a compiled model is compiled once
            self.shapes = [(max(lengths), max(tails), min(lengths) < max(lengths))] * len(groups)
        else:
            self.shapes = [(max(lengths[r]), max(tails[r]), min(lengths[r]) < max(lengths[r])) for r in self.rows]
        tensors = vars(self.examples)
        moved = {name: tensor.to(device, non_blocking=device.type == "cuda") for name, tensor in tensors.items()}
        self.on_device = replace(self.examples, **moved)
        self.positions = torch.arange(max(lengths), device=device)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Batch:
        return self.read(self.rows[index], self.shapes[index])

    def read(self, rows: slice, shape: tuple[int, int, bool]) -> Batch:
        examples = self.on_device[rows]
        width, tail, padded = shape
        inputs = examples.read(examples.inputs, self.positions[:width], 0)
        at = examples.lengths[:, None] + (self.positions[:tail] - tail) if 2 * tail <= width else None
        targets = examples.read(examples.targets, self.positions[:width] if at is None else at, IGNORE)
        return Batch(
            inputs if inputs.is_floating_point() else inputs.long(),
            examples.lengths if padded else None,
            None if at is None else at.clamp(min=0),
            targets.long(),
        )
