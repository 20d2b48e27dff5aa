"""Examples from your own files. The training file alone decides the vocabulary and the classes."""

import os
import re
import unicodedata
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from tasks.base import BOS, EOS, PAD, Shortcut, Task
from tasks.examples import IGNORE, Examples
from tasks.reading import Tokens, mistake, quote, read_rows, tidy, to_token, to_tokens

PROJECT = Path(__file__).resolve().parents[1]
MAX_EXAMPLES, MAX_TOKENS = 10_000_000, 500_000_000  # in one split
UNSEEN = "<not in training>"
AS_TEXT = {name: f"{name} (text)" for name in (PAD, BOS, EOS)}  # no word holds a space, so these names are free
MISSING = re.compile(r"nan|n/a|na|null|-?inf(inity)?", re.IGNORECASE)
ALLOW_IT = "If it is right, add it to task.extra_labels."

Source = str | list[str]  # one table, or [inputs, targets]


class Column:
    """Rows of tokens, stored end to end and numbered in the order in which they first occur."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self.first_lines: list[int] = []  # by number
        self.ids, self.ends = array("i"), array("q", [0])

    def append(self, tokens: list[Any], line: int) -> None:
        numbers = self.numbers
        self.ids.extend([numbers.setdefault(token, len(numbers)) for token in tokens])
        self.ends.append(len(self.ids))
        self.first_lines += [line] * (len(numbers) - len(self.first_lines))

    def renumbered(self, names: Sequence[str]) -> Examples:
        """The rows as indices into `names`; a token that is not among them gets the last."""
        index = {None: IGNORE} | {name: place for place, name in enumerate(names)}
        table = [index.get(AS_TEXT.get(token, token), len(names) - 1) for token in self.numbers]
        ids = torch.tensor(table, dtype=torch.int32).index_select(0, as_tensor(self.ids))
        ends = as_tensor(self.ends)
        return Examples(ids, ids, ends[:-1], ends.diff(), ends.diff())


def as_tensor(values: "array[int]") -> Tensor:
    dtype = torch.int32 if values.typecode == "i" else torch.int64
    return torch.frombuffer(values, dtype=dtype) if values else torch.empty(0, dtype=dtype)


def padded(rows: Examples) -> Tensor:
    return rows.read(rows.inputs, torch.arange(int(rows.lengths.max())), IGNORE)


def spelled(tokens: list[Any]) -> list[Any]:
    return [AS_TEXT.get(token, token) for token in tokens]


def folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().strip(". ")


class File(Task):
    """Reads every split at the start, so that a mistake in a test file shows before training, not after it."""

    def __init__(
        self,
        train: Source,
        val: Source,
        test: Source | dict[str, Source] | None = None,  # {long: ...} makes the split test_long
        target: Literal["label", "per_token", "sequence"] = "label",
        input_tokens: Tokens = "characters",
        target_tokens: Tokens | None = None,  # None: as the input
        input_column: str = "input",
        target_column: str = "target",
        bos_label: bool = False,  # per_token targets start with one more label, for <bos>
        extra_labels: list[str] | None = None,  # classes that the training file lacks, or that look like mistakes
    ) -> None:
        if input_column.strip().casefold() == target_column.strip().casefold():
            raise ValueError("task.input_column and task.target_column must differ")
        if bos_label and target != "per_token":
            raise ValueError("task.bos_label needs task.target=per_token")
        self.kind = "class" if target == "label" else target
        self.input_tokens, self.target_tokens = input_tokens, target_tokens or input_tokens
        self.columns, self.bos_label = (input_column, target_column), bos_label
        self.sources = find_sources(train, val, test)

        inputs, targets = self.read("train")
        extra = {tidy(label) for label in extra_labels or ()}
        self.check_training(inputs, targets, extra)
        self.tokens = [*spelled(sorted(inputs.numbers)), UNSEEN]
        known = extra | targets.numbers.keys() - {None}
        self.labels = spelled(sorted(known))

        self.splits = {"train": self.packed(inputs, targets)}
        for split in list(self.sources)[1:]:
            inputs, targets = self.read(split)
            # A class for such a label would let this file change the model, and a catch-all could be scored as right.
            for label, line in zip(targets.numbers, targets.first_lines, strict=True):
                if label is not None and label not in known:
                    cause = (
                        f"the label {quote(label)} of task.{split.split('_')[0]} never occurs in training. {ALLOW_IT}"
                    )
                    raise mistake(self.sources[split][-1], line, cause)
            self.splits[split] = self.packed(inputs, targets)

    def stored_splits(self) -> dict[str, Examples]:
        return dict(self.splits)

    def data_files(self) -> list[Path]:
        return [path for paths in self.sources.values() for path in paths]

    def sizes(self, wanted: range) -> Sequence[int]:
        raise ValueError("the files decide the lengths, so give none; for more test splits, add files to task.test")

    def shortcuts(self) -> dict[str, Shortcut]:
        return {"length": len} if self.kind == "class" else {}

    # From files to tensors

    def rows(self, split: str) -> Iterator[tuple[int, list[str], list[Any]]]:
        """The line, the input tokens and the labels of each example."""
        paths = self.sources[split]
        for line, text, target in read_rows(paths, self.columns):
            path = paths[0]
            try:
                tokens = to_tokens(text, self.input_tokens, "input")
                if None in tokens:
                    raise ValueError("the input holds a null")
                path = paths[-1]
                labels = self.to_labels(target, len(tokens))
            except ValueError as error:
                raise mistake(path, line, error) from None
            yield line, tokens, labels

    def to_labels(self, target: Any, count: int) -> list[Any]:
        if self.kind == "class":
            return [to_token(target, "with task.target=label, the target")]
        labels = to_tokens(target, self.target_tokens, "target")
        if self.kind == "sequence":
            if None in labels:
                raise ValueError("the target holds a null, which only task.target=per_token allows")
            return labels
        if len(labels) != count + self.bos_label:
            hint = {0: " Set task.bos_label=false.", 1: f" If the first is for {BOS}, set task.bos_label=true."}
            raise ValueError(f"{count} tokens, but {len(labels)} labels.{hint.get(len(labels) - count, '')}")
        if labels.count(None) == len(labels):
            raise ValueError("the target has nothing to score")
        return labels if self.bos_label else [None, *labels]

    def read(self, split: str) -> tuple[Column, Column]:
        inputs, targets, path = Column(), Column(), self.sources[split][0]
        for count, (line, tokens, labels) in enumerate(self.rows(split), 1):
            inputs.append(tokens, line)
            targets.append(labels, line)
            if count > MAX_EXAMPLES or len(inputs.ids) + len(targets.ids) > MAX_TOKENS:
                raise mistake(path, line, f"a split holds at most {MAX_EXAMPLES:,} examples and {MAX_TOKENS:,} tokens")
        if len(inputs.ends) == 1:
            raise ValueError(f"{path} holds no examples")
        return inputs, targets

    def check_training(self, inputs: Column, targets: Column, extra: set[str]) -> None:
        """Anything in the training file becomes a token or a class, so this is where a slip would go unnoticed."""
        paths, count = self.sources["train"], len(inputs.ends) - 1
        unsplit = as_tensor(inputs.ends).diff().eq(1).all() and any(len(word) > 1 for word in inputs.numbers)
        if self.input_tokens == "words" and unsplit:
            raise ValueError(f"{paths[0]}: every input is a single word. Set task.input_tokens=characters.")
        if not targets.ids:
            raise ValueError(f"{paths[-1]}: every target is empty")
        if self.kind != "class":
            return
        counts = dict(zip(targets.numbers, as_tensor(targets.ids).bincount().tolist(), strict=True))
        whole = {label for label in counts if re.fullmatch(r"-?[0-9]+", label)}
        numbered = 2 * sum(counts[label] for label in whole) > count
        usual = {folded(label): label for label in sorted(counts, key=counts.__getitem__)}  # the commonest spelling
        for label, line in zip(targets.numbers, targets.first_lines, strict=True):
            twin = usual[folded(label)]
            doubts = {
                "looks like a missing value": MISSING.fullmatch(label),
                "is not a whole number, as most are": numbered and label not in whole,
                f"looks like another spelling of {quote(twin)}": label != twin,
            }
            for doubt, applies in doubts.items():
                if applies and label not in extra:
                    raise mistake(paths[-1], line, f"the label {quote(label)} {doubt}. {ALLOW_IT}")

    def packed(self, inputs: Column, targets: Column) -> Examples:
        tokens, answers = inputs.renumbered(self.tokens), targets.renumbered(self.labels)
        # Rows are padded in groups of similar length, so that one long line costs no more than its own tokens.
        groups = replace(tokens, lengths=tokens.lengths + answers.lengths + 1).groups(2**18)
        parts = []
        for rows in groups:
            answer = padded(answers[rows])
            parts.append(self.pack(padded(tokens[rows]), answer[:, 0] if self.kind == "class" else answer))
        return Examples.concat(parts)[torch.cat(groups).argsort()]

    # Typed inputs

    @cached_property
    def answers(self) -> dict[tuple[str, ...], dict[tuple[Any, ...], str]]:
        """For each input, its targets and where each of them first occurs."""
        found: dict[tuple[str, ...], dict[tuple[Any, ...], str]] = {}
        for split, paths in self.sources.items():
            for line, tokens, labels in self.rows(split):
                places = found.setdefault(tuple(spelled(tokens)), {})
                places.setdefault(tuple(spelled(labels)), f"{paths[-1]}, line {line}")
        return found

    def label(self, tokens: list[str]) -> Any:
        places = self.answers.get(tuple(spelled(tokens)), {})
        if not places:
            raise ValueError(f"no data file has the input {quote(' '.join(tokens))}, so its target is not known")
        if len(places) > 1:
            raise ValueError(f"this input has different targets in {' and '.join(places.values())}")
        [labels] = places
        return labels[0] if self.kind == "class" else list(labels)

    def accepts(self, token: str) -> bool:
        return True  # `label` says whether a file has the input

    def example(self, tokens: list[str]) -> dict[str, Any]:
        return super().example(spelled([tidy(token) for token in tokens]))


def find_sources(train: Source, val: Source, test: Source | dict[str, Source] | None) -> dict[str, list[Path]]:
    sources = {"train": train, "val": val}
    if isinstance(test, dict):
        for name, source in test.items():
            if not re.fullmatch(r"[A-Za-z0-9_]+", name):
                raise ValueError(f"task.test: the name {quote(name)} may hold only letters, digits and _")
            sources[f"test_{name}"] = source
    elif test is not None:
        sources["test"] = test

    found = {}
    for split, source in sources.items():
        paths = [PROJECT / os.path.expanduser(name) for name in ([source] if isinstance(source, str) else source)]
        tables = [path for path in paths if path.suffix.lower() in (".jsonl", ".csv", ".tsv")]
        if isinstance(source, list) and (len(paths) != 2 or paths[0] == paths[1] or tables):
            raise ValueError(
                f"the {split} split needs one file, or two text files as [inputs.txt, targets.txt]. "
                "Several test splits have names: task.test={short: a.csv, long: b.csv}"
            )
        found[split] = paths
    return found
