"""Configs are merged key by key."""

import random

import pytest
import yaml

from trainite.configs import reconciled, with_new_comments
from trainite.merging import merge

FIRST = "a:\n  x: 1  # old\n  y: 2\n  z: 3\nb: 4\n"


def merged(yours, new, first=FIRST):
    text, conflict = merge("config.yaml", *reconciled(yours.encode(), first.encode(), new.encode()))
    return None if conflict else text.decode()


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        (("x: 1", "x: 9"), ("old", "new"), "a:\n  x: 9  # new\n  y: 2\n  z: 3\nb: 4\n"),
        (("x: 1", 'x: "é # f"'), ("old", "new"), 'a:\n  x: "é # f"  # new\n  y: 2\n  z: 3\nb: 4\n'),
        (("old", "mine"), ("1  # old", "5  # new"), "a:\n  x: 5  # mine\n  y: 2\n  z: 3\nb: 4\n"),
        (("y: 2", "y: [9]"), ("  z", "  w: 0\n  z"), "a:\n  x: 1  # old\n  y: [9]\n  w: 0\n  z: 3\nb: 4\n"),
        (("  y: 2\n", ""), ("y: 2", "y: 2  # why"), "a:\n  x: 1  # old\n  z: 3\nb: 4\n"),
        (("  x", "  w: 9\n  x"), ("b:", "  w: 0\nb:"), "a:\n  w: 9\n  x: 1  # old\n  y: 2\n  z: 3\nb: 4\n"),
        (("a:", "a: ["), ("b: 4", "b: 5"), "a: [\n  x: 1  # old\n  y: 2\n  z: 3\nb: 5\n"),
        (("y: 2", "y: 9"), ("y: 2", "y: 5"), None),
        (("y: 2", "y:\n  - 9"), ("y: 2", "y: 5"), None),
        (("y: 2", "y: 9"), ("  y: 2\n", ""), None),
    ],
)
def test_edits_to_a_config(mine, theirs, expected):
    assert merged(FIRST.replace(*mine), FIRST.replace(*theirs)) == expected


def test_our_arguments_do_not_slip_into_your_class():
    first = "model:\n  _target_: ours\n  x: 1\n"
    assert merged(first.replace("ours", "mine"), first.replace("x: 1", "x: 2"), first) is None


def test_changes_to_different_keys_never_conflict():
    def text(values):
        return yaml.safe_dump({"section": values})

    rng, first = random.Random(0), dict.fromkeys("abcdefgh", 0)
    for _ in range(50):
        keys = rng.sample(sorted(first), 6)
        mine, theirs = dict.fromkeys(keys[:3], 1), dict.fromkeys([*keys[3:], keys[0] + "2"], 2)
        assert merged(text(first | mine), text(first | theirs), text(first)) == text(first | mine | theirs)


@pytest.mark.parametrize(
    "yours", ["a:\n  x: &v 7  # old\n  y: *v", "a: {x: 1}  # old\n", "a:\n  x:  # old\n  y: |\n    text\n", ""]
)
def test_new_comments_never_change_a_value(yours):
    new = FIRST.replace("1  # old", "5  # new").replace("y: 2", "y: 6  # why")
    assert yaml.safe_load(with_new_comments(yours.encode(), FIRST.encode(), new.encode())) == yaml.safe_load(yours)
