"""A task gives its `tokens` and `labels`, `label`, and either `sample_one` or `sample`. extras.py has the rest."""

import random
from collections.abc import Sequence
from copy import copy
from typing import Any, Literal

import torch
from torch import Generator, Tensor

from tasks.encoding import BOS, EOS, PAD, Target
from tasks.extras import Extras, Shortcut

__all__ = ["BOS", "EOS", "PAD", "Shortcut", "Target", "Task"]


class Task(Extras):
    """A distribution over inputs of every size n, and the right answer to each.

    | kind      | `label` returns                                   | `sample` answers with      |
    | --------- | ------------------------------------------------- | -------------------------- |
    | class     | one label, scored at the last token               | (batch,) label indices     |
    | per_token | a label or None for <bos> and for each token      | (batch, 1 + T)             |
    | sets      | a list of labels or None for <bos> and each token | (batch, 1 + T, labels) 0/1 |
    | sequence  | the labels to generate after the input            | (batch, answer length)     |
    """

    kind: Literal["class", "per_token", "sets", "sequence"] = "class"
    tokens: Sequence[str]  # what inputs are made of
    labels: Sequence[str]  # what answers are made of
    fixed_answer_length = False  # a sequence ends in a scored <eos> unless the input's size settles its length
    predicts_input = False  # the targets give later tokens away, so attention must be causal
    input_size: int | None = None  # for tasks whose inputs are vectors: their width

    def label(self, tokens: list[str]) -> Any:
        """The definition of the task. Raises ValueError for an input that is not well formed."""
        raise NotImplementedError

    def sample_one(self, n: int, rng: random.Random) -> list[str]:
        """One input of size n, using no randomness but `rng`."""
        raise NotImplementedError

    def sample(self, batch_size: int, n: int, generator: Generator) -> tuple[Tensor, Tensor]:
        """(batch, T) indices into `tokens`, and the answers; IGNORE fills up shorter rows. Override it for speed."""
        rng = random.Random(int(torch.randint(2**62, (), generator=generator)))
        inputs = [copy(self.sample_one(n, rng)) for _ in range(batch_size)]  # it may reuse its list
        answers = [copy(self.label(copy(tokens))) for tokens in inputs]  # and `label` may sort its argument
        return self.encode(inputs, answers)

    def example(self, tokens: list[str]) -> dict[str, Any]:
        """A typed input with its right answer, in the form that `spell` gives."""
        for place, token in enumerate(tokens, 1):
            if not self.accepts(token):
                raise ValueError(f'token {place}, "{token}", is not a token of {self.name}')
        return self.with_answer(tokens, self.label(copy(tokens)))
