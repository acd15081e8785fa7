"""Groups failing cases, and finds for each group the shortest condition that separates it from the passing cases.

A condition is a conjunction of predicates, which are the keys of `Claim.traits`. A false positive of a condition is a
passing case that satisfies it. A set of cases is an integer with one bit per case, since the search tries thousands.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations
from math import comb
from operator import and_

Predicates = frozenset[str]
"""The predicates that one case satisfies."""

Condition = tuple[str, ...]

MAX_PREDICATE_COUNT = 3
MAX_SPLIT_DEPTH = 2

PREDICATE_COST = 1.5
"""The cost of a predicate, in false positives. So a predicate is added only if it removes at least two."""

MIN_SPLIT_GAIN = 4
"""A group is split only if that divides its number of false positives by at least this factor."""

MAX_COINCIDENCE_PROBABILITY = 0.05
"""A condition is significant if random failures would match any condition as well with at most this probability."""


@dataclass(frozen=True)
class FailureGroup:
    """The failing cases with these `indices` all satisfy `condition`, which is empty if none is significant."""

    condition: Condition
    indices: list[int]


def group_failures(
    failing: Sequence[Predicates], passing: Sequence[Predicates], predicates: Sequence[str]
) -> list[FailureGroup]:
    """Partition the `failing` cases into groups. Of equally good conditions, the first in `predicates` is chosen."""
    search = _ConditionSearch(failing, passing, predicates)
    for depth in range(MAX_SPLIT_DEPTH + 1):
        groups = search.split_group(2 ** len(failing) - 1, depth)
        if search.count_false_positives(groups) == 0:
            break
    return [
        FailureGroup(search.find_condition(group), [index for index in range(len(failing)) if group >> index & 1])
        for group in groups
    ]


class _ConditionSearch:
    """The search for one set of failing and passing cases. A `group` is a bit set of failing cases."""

    def __init__(self, failing: Sequence[Predicates], passing: Sequence[Predicates], predicates: Sequence[str]) -> None:
        self.passing_count = len(passing)
        self.failing_bits = {predicate: _build_bit_set(predicate, failing) for predicate in predicates}
        self.passing_bits = {predicate: _build_bit_set(predicate, passing) for predicate in predicates}
        # The search can choose only among the predicates that select different, proper subsets of the cases.
        cases = [*failing, *passing]
        subsets = {_build_bit_set(predicate, cases) for predicate in predicates}
        self.distinct_predicate_count = len(subsets - {0, 2 ** len(cases) - 1})
        self.list_candidates = cache(self._list_candidates)
        self.find_condition = cache(self._find_condition)

    def split_group(self, group: int, depth: int) -> list[int]:
        """Return the best partition of `group` by at most `depth` nested splits, each on one predicate."""
        unsplit_count = self.count_false_positives([group])
        if depth == 0 or unsplit_count == 0:
            return [group]
        partitions = [
            self.split_group(group & bits, depth - 1) + self.split_group(group & ~bits, depth - 1)
            for bits in self.failing_bits.values()
            if group & bits and group & ~bits
        ]
        best = min(partitions, key=self._compute_partition_cost, default=[group])
        return best if MIN_SPLIT_GAIN * self.count_false_positives(best) <= unsplit_count else [group]

    def count_false_positives(self, groups: list[int]) -> int:
        return sum(self._count_passing_matches(self.find_condition(group)) for group in groups)

    def _compute_partition_cost(self, groups: list[int]) -> tuple[int, int, int]:
        predicate_count = sum(len(self.find_condition(group)) for group in groups)
        return self.count_false_positives(groups), len(groups), predicate_count

    def _find_condition(self, group: int) -> Condition:
        """Return the cheapest significant condition that every case of `group` satisfies."""
        common = tuple(predicate for predicate, bits in self.failing_bits.items() if group & bits == group)
        return min(
            (condition for condition in self.list_candidates(common) if self._is_significant(condition, group)),
            key=lambda condition: self._count_passing_matches(condition) + PREDICATE_COST * len(condition),
        )

    def _list_candidates(self, common: tuple[str, ...]) -> list[Condition]:
        """Return, for each length, the conjunction of `common` predicates with the fewest false positives."""
        discriminating = [name for name in common if self._count_passing_matches((name,)) < self.passing_count]
        return [
            min(combinations(discriminating, length), key=self._count_passing_matches)
            for length in range(min(MAX_PREDICATE_COUNT, len(discriminating)) + 1)
        ]

    def _is_significant(self, condition: Condition, group: int) -> bool:
        """Apply Fisher's exact test, with Bonferroni's correction for all conditions of the same length.

        If f cases fail at random beside p passing ones, they all lie among the f + s cases that satisfy a fixed
        condition with the probability C(f + s, f) / C(f + p, f).
        """
        failing_count = group.bit_count()
        matching_count = failing_count + self._count_passing_matches(condition)
        p_value = comb(matching_count, failing_count) / comb(failing_count + self.passing_count, failing_count)
        condition_count = comb(self.distinct_predicate_count, len(condition))
        return not condition or condition_count * p_value <= MAX_COINCIDENCE_PROBABILITY

    def _count_passing_matches(self, condition: Condition) -> int:
        return int.bit_count(reduce(and_, map(self.passing_bits.__getitem__, condition), 2**self.passing_count - 1))


def _build_bit_set(predicate: str, cases: Sequence[Predicates]) -> int:
    return sum(1 << index for index, case in enumerate(cases) if predicate in case)
