"""The optional parts of a task. Override any of them in your own."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from tasks.encoding import Encoding
from tasks.examples import Examples

Shortcut = Callable[[list[str]], Any]


class Extras(Encoding):
    min_size = 1
    sized_by: Sequence[str] = ()  # parameters that its memory or time grows with, held to limits.task_size
    balances_last_label = False  # of a per_token task: data.disjoint then keeps each one's share, as it does a class's
    writes_steps = False  # true of what `with_scratchpad` returns

    def sizes(self, wanted: range) -> Sequence[int]:
        """Those of the wanted sizes that have examples. Raises ValueError, saying what the task needs."""
        if wanted[0] < self.min_size:
            raise ValueError(f"{self.name} needs a size of at least {self.min_size}")
        return wanted

    def shortcuts(self) -> dict[str, Shortcut]:
        """Cheap rules for the audit to score. A rule answers like `label`, or returns a number, such as a count:
        the audit then learns the most common answer for each number. None counts as a wrong answer."""
        return {}

    def steps(self, tokens: list[str]) -> list[str]:
        """For `task.scratchpad`: what to write before the answer. How much that is should not depend on the answer."""
        raise NotImplementedError

    def step_tokens(self) -> Sequence[str]:
        """What steps are made of, besides `tokens` and `labels`."""
        return ()

    def measure(self, tokens: list[str]) -> dict[str, float]:
        """Properties of an input, which the audit averages over each split."""
        return {}

    def warnings(self) -> list[str]:
        """What a run and the audit should tell the user about this data."""
        return []

    def describe(self) -> list[str]:
        """Lines about the task itself, which show_data.py prints first."""
        return []

    def claims(self) -> dict[str, str]:
        """What the theories predict, for the scorecard: cells as in theories.yaml, {"TC0": "easy | derived | why"}."""
        return {}

    def predictions(self) -> dict[str, str]:
        """`claims` without the reasons: easy, hard or unknown for each theory."""
        return {theory: cell.partition("|")[0].strip() for theory, cell in self.claims().items()}

    def accepts(self, token: str) -> bool:
        """Whether a typed input may hold this token."""
        return token in self.tokens

    def with_room_for(self, n: int) -> Self:
        """This task with a vocabulary large enough for size n."""
        return self

    def stored_splits(self) -> dict[str, Examples]:
        """For tasks that read their data instead of sampling it: `train`, `val` and any `test...`."""
        return {}

    def data_files(self) -> list[Path]:
        """The files whose contents decide the data."""
        return []

    def with_scratchpad(self, filler: bool) -> Any:
        if type(self).steps is Extras.steps:
            raise ValueError(f"task.scratchpad needs a method `steps`, which {self.name} lacks. See tasks/extras.py")
        try:
            return import_module("tasks.scratchpad").Scratchpad(self, filler)
        except ModuleNotFoundError:
            raise ValueError("task.scratchpad needs its files: run `trainite add --feature scratchpad`") from None

    def final_answer(self, written: list[str]) -> list[str] | None:
        """The part of a generated sequence that counts as its answer."""
        return written

    def without_steps(self, examples: Examples) -> tuple[Any, Examples]:
        """The task and these examples as they are without a scratchpad."""
        return self, examples
