"""Compares a decision of the subject with the oracle's, close to both sides of the oracle's threshold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import scipy

from ..engine.measurements import Equality

HYPOTHESES = (
    "The stage runs alone, on constructed input. One parameter varies over a range that contains a threshold of the "
    "oracle. The decisions are compared at both ends, and at 10⁻⁵ of the range on each side of the threshold."
)


@dataclass(frozen=True)
class ThresholdCase:
    """The field named `parameter` varies from its value in the case to `limit`."""

    parameter: str
    limit: float

    def replace_parameter(self, value: float) -> Self:
        changes: dict[str, Any] = {self.parameter: value}
        return replace(self, **changes)


def compare_decisions[Case: ThresholdCase](
    case: Case, get_actual: Callable[[Case], str | None], get_expected: Callable[[Case], str | None]
) -> Iterator[Equality]:
    """A decision is a message or None. The actual message must contain the expected one."""
    start = getattr(case, case.parameter)
    first_decision = get_expected(case)
    distance = 1e-5 * abs(case.limit - start)

    def compute_side(value: float) -> int:
        return 1 if get_expected(case.replace_parameter(value)) == first_decision else -1

    threshold = scipy.optimize.bisect(compute_side, start, case.limit, xtol=distance / 4)
    for value in (start, threshold - distance, threshold + distance, case.limit):
        varied_case = case.replace_parameter(value)
        actual = get_actual(varied_case)
        expected = get_expected(varied_case)
        is_match = expected is not None and expected in (actual or "")
        yield Equality(f"the decision at {case.parameter} = {value:.7g}", expected if is_match else actual, expected)
