"""The conditions that reports attach to groups of failing cases."""

import random

import pytest

from fnocheck.properties.engine.failure_grouping import MAX_COINCIDENCE_PROBABILITY, FailureGroup, group_failures

PREDICATES = [f"p{index}" for index in range(12)]


def generate_cases(count, rng):
    """Return `count` cases, each of which satisfies each predicate with probability 1/2."""
    return [frozenset(name for name in PREDICATES if rng.random() < 0.5) for _ in range(count)]


def find_conditions(cases, is_failing):
    failing = [case for case in cases if is_failing(case)]
    passing = [case for case in cases if not is_failing(case)]
    return {group.condition for group in group_failures(failing, passing, PREDICATES)}


@pytest.mark.parametrize(
    ("is_failing", "expected"),
    [
        (lambda case: "p3" in case, {("p3",)}),
        (lambda case: {"p1", "p7"} <= case, {("p1", "p7")}),
        (lambda case: "p2" in case or {"p4", "p5"} <= case, {("p2",), ("p4", "p5")}),
        (lambda case: True, {()}),
    ],
    ids=["one predicate", "conjunction", "two faults", "every case"],
)
def test_true_condition_is_found(is_failing, expected):
    assert find_conditions(generate_cases(100, random.Random(0)), is_failing) == expected


def test_separating_predicate_is_reported_only_with_enough_cases():
    odd, even = frozenset({"odd"}), frozenset({"even"})
    assert group_failures([odd], [even] * 3, ["odd", "even"]) == [FailureGroup((), [0])]
    assert group_failures([odd] * 4, [even] * 4, ["odd", "even"]) == [FailureGroup(("odd",), [0, 1, 2, 3])]


@pytest.mark.parametrize(("failing_count", "passing_count"), [(1, 5), (1, 40), (2, 10), (3, 30), (5, 5)])
def test_random_failures_rarely_get_a_condition(failing_count, passing_count):
    rng = random.Random(0)
    trial_count = 100
    coincidence_count = 0
    for _ in range(trial_count):
        groups = group_failures(generate_cases(failing_count, rng), generate_cases(passing_count, rng), PREDICATES)
        coincidence_count += any(group.condition for group in groups)
    assert coincidence_count <= MAX_COINCIDENCE_PROBABILITY * trial_count
