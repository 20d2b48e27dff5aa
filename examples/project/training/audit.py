"""What a score on a split means: chance, overlap with training, and how far known shortcuts get."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean
from typing import Any

import torch

from tasks.base import Target, Task
from tasks.examples import Examples
from training import fingerprints

LARGELY_SEEN = 0.5


def chance(task: Task, examples: Examples) -> float:
    """The accuracy of the best constant answer on these examples; 0 where the answer is a sequence."""
    if task.kind != "class":
        return 0.0
    return int(fingerprints.of_answers(examples).unique(return_counts=True)[1].max()) / len(examples)


def overlap(task: Task, splits: dict[str, Examples], training: Iterable[Examples]) -> dict[str, float]:
    """The share of each split whose input also occurs in training."""
    hashes, inverse = torch.cat([fingerprints.of_inputs(task, each) for each in splits.values()]).unique(True, True)
    seen = torch.zeros(len(hashes), dtype=torch.bool)
    for examples in training:
        trained = fingerprints.of_inputs(task, examples)
        places = torch.searchsorted(hashes, trained).clamp(max=len(hashes) - 1)
        seen[places[hashes[places] == trained]] = True
    parts = seen[inverse].split([len(each) for each in splits.values()])
    return {name: int(part.sum()) / len(part) for name, part in zip(splits, parts, strict=True)}


def overlap_warnings(shares: dict[str, float]) -> list[str]:
    return [
        f"Warning: {share:.0%} of {name} also occurs in training, so memorising would score well. See data.disjoint."
        for name, share in shares.items()
        if share >= LARGELY_SEEN
    ]


def new_token_warnings(task: Task, splits: dict[str, Examples], training: Iterable[Examples]) -> list[str]:
    """A token that training never showed has an untrained embedding."""
    if task.input_size:
        return []

    def present(examples: Examples) -> torch.Tensor:
        found = torch.zeros(len(task.vocabulary), dtype=torch.bool)
        for rows in examples.groups(tokens=2**17):
            group = examples[rows]
            found[group.read(group.inputs, torch.arange(int(group.lengths[0])), 1).long().unique()] = True
        return found

    missing = {name: present(examples) for name, examples in splits.items()}
    for examples in training:
        trained = present(examples)
        missing = {name: rest for name, tokens in missing.items() if (rest := tokens & ~trained).any()}
        if not missing:
            break
    names = {name: task.spell_inputs(tokens.nonzero()[:, 0]) for name, tokens in missing.items()}
    return [
        f"Warning: {name} has tokens that never occur in training: {' '.join(new[:8])}{' ...' * (len(new) > 8)}"
        for name, new in names.items()
    ]


def lookup_accuracy(cues: Sequence[Hashable], answers: Sequence[Hashable]) -> float:
    """How well the commonest answer for each cue does. It is learned on one half and scored on the other, in turn."""
    halves: list[defaultdict[Hashable, Counter[Hashable]]] = [defaultdict(Counter), defaultdict(Counter)]
    for row, (cue, answer) in enumerate(zip(cues, answers, strict=True)):
        halves[row % 2][cue][answer] += 1
    right = 0
    for learned, scored in (halves, halves[::-1]):
        overall: Counter[Hashable] = Counter()
        for counts in learned.values():
            overall.update(counts)
        fallback = overall.most_common(1)
        for cue, counts in scored.items():
            right += sum(counts[guess] for guess, _ in (learned[cue].most_common(1) or fallback))
    return right / len(answers)


def describe(task: Task, examples: Examples) -> dict[str, str]:
    """The audit of one split, a line for each finding."""
    spelled = task.spell(examples)
    inputs = [task.input_of(example) for example in spelled]
    answers = fingerprints.of_answers(examples).tolist()
    counts = Counter(
        "{" + " ".join(target) + "}" if isinstance(target, list) else target
        for example in spelled
        for target in example["target"]
        if target is not None
    )
    balance = ", ".join(f"{label}: {count / counts.total():.1%}" for label, count in counts.most_common(6))
    report = {"label balance": balance + ", ..." * (len(counts) > 6), "chance": f"{chance(task, examples):.1%}"}
    if task.kind != "class":
        report["best constant answer"] = f"{lookup_accuracy(examples.tails.tolist(), answers):.1%}"
    for name, rule in task.shortcuts().items():
        guesses = [rule(tokens) for tokens in inputs]
        if any(isinstance(guess, int | float) for guess in guesses):
            cues = list(zip(guesses, examples.tails.tolist(), strict=True))  # an answer's length is no secret
            report[f"shortcut: {name}"] = f"{lookup_accuracy(cues, answers):.1%}"
        else:
            guessed: list[list[Target]] = [
                [] if guess is None else task.with_answer(tokens, guess)["target"]
                for tokens, guess in zip(inputs, guesses, strict=True)
            ]
            report[f"shortcut: {name}"] = _score_guesses(task, guessed, spelled)
    measures = [task.measure(tokens) for tokens in inputs]
    return report | {f"mean {name}": f"{fmean(each[name] for each in measures):.2f}" for name in measures[0]}


def _score_guesses(task: Task, guessed: list[list[Target]], spelled: list[dict[str, Any]]) -> str:
    verdicts = [
        [guess[at : at + 1] == [target] for at, target in enumerate(truth["target"]) if target is not None]
        for guess, truth in zip(guessed, spelled, strict=True)
    ]
    by_token = sum(map(sum, verdicts)) / sum(map(len, verdicts))
    return f"{fmean(map(all, verdicts)):.1%}" + ("" if task.kind == "class" else f" ({by_token:.1%} of tokens)")
