"""Encoded examples, stored end to end so that one long example does not pad a million short ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

IGNORE = -100  # a target that is not scored, or the filler after the end of a shorter example
UNKNOWN = -1  # a target for which the model has no class: every answer to it is wrong, and it adds no loss


@dataclass(frozen=True)
class Examples:
    inputs: Tensor  # (tokens,) ids, or (tokens, features) vectors
    targets: Tensor  # (tokens,) classes, or (tokens, classes) memberships of a set
    starts: Tensor  # (examples,) where each example begins in the two tensors above
    lengths: Tensor  # (examples,)
    tails: Tensor  # (examples,) how many positions there are from the first scored one to the end

    @classmethod
    def from_padded(cls, inputs: Tensor, targets: Tensor, lengths: Tensor, tails: Tensor) -> Self:
        starts = torch.arange(len(inputs)) * inputs.shape[1]
        return cls(inputs.flatten(0, 1), targets.flatten(0, 1), starts, lengths, tails)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        offsets = torch.tensor([0, *(len(part.inputs) for part in parts[:-1])]).cumsum(0)
        return cls(
            torch.cat([part.inputs for part in parts]),
            torch.cat([part.targets for part in parts]),
            torch.cat([part.starts + offset for part, offset in zip(parts, offsets, strict=True)]),
            torch.cat([part.lengths for part in parts]),
            torch.cat([part.tails for part in parts]),
        )

    @property
    def distinct_inputs(self) -> Tensor:
        """`inputs`, but different wherever the data differs, even if the model cannot tell."""
        return self.inputs

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        """A selection of the examples, which shares their tokens."""
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows], tails=self.tails[rows])

    def read(self, values: Tensor, positions: Tensor, filler: int) -> Tensor:
        """`values` (the inputs or the targets) at (examples, P) positions, and `filler` outside an example."""
        outside = (positions < 0) | (positions >= self.lengths[:, None])
        picked = values[(self.starts[:, None] + positions).masked_fill_(outside, 0)]
        return picked.masked_fill_(outside if values.ndim == 1 else outside[..., None], filler)

    def padded(self) -> tuple[Tensor, Tensor]:
        """The inputs and the targets, padded on the right."""
        positions = torch.arange(int(self.lengths.max()))
        return self.read(self.inputs, positions, 0), self.read(self.targets, positions, IGNORE)

    def groups(self, tokens: int) -> list[Tensor]:
        """The rows, in groups of similar length that hold at most `tokens` tokens (or one example) when padded."""
        lengths, rows = self.lengths.sort(descending=True, stable=True)
        groups, start = [], 0
        while start < len(rows):
            groups.append(rows[start : start + max(1, tokens // int(lengths[start]))])
            start += len(groups[-1])
        return groups
