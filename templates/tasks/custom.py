"""Your own task: edit this file. Then `python show_data.py` shows and audits its data, and `pytest` checks it."""

import random
from string import ascii_lowercase
from typing import Annotated

from pydantic import Field

from tasks.base import Shortcut, Task


class Custom(Task):
    """Does the string end with the letter that it starts with?

    input    <bos> a c b a
    target     -   - - - yes
    """

    kind = "class"  # one answer, at the last token; tasks/base.py lists the other kinds
    labels = ("no", "yes")
    min_size = 2

    # Each parameter is a key under `task:` in config.yaml, and is checked against its annotation.
    def __init__(self, letters: Annotated[int, Field(ge=2, le=26)] = 4) -> None:
        self.tokens = tuple(ascii_lowercase[:letters])

    def label(self, tokens: list[str]) -> str:
        """The definition: the right answer to any input. Raise ValueError for an input that has none."""
        if not tokens:
            raise ValueError("the string needs at least one letter")
        return "yes" if tokens[0] == tokens[-1] else "no"

    def sample_one(self, n: int, rng: random.Random) -> list[str]:
        """One input of size n. Draw only from `rng`, so that the seed decides the data."""
        first, other = rng.sample(self.tokens, 2)
        last = rng.choice([first, other])  # a uniform last letter would make most answers "no"
        return [first, *rng.choices(self.tokens, k=n - 2), last]

    def shortcuts(self) -> dict[str, Shortcut]:
        """Optional: cheap rules that should not solve the task. The audit says how well each one does."""
        return {"the last letter occurred before": lambda tokens: "yes" if tokens[-1] in tokens[:-1] else "no"}
