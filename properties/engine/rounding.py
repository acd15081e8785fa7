"""The rounding model. A tolerance is the unit roundoff, times a count of roundings, times the size of the terms."""

import math

import numpy as np

from .claim import Subject
from .interface import get_declarations


def get_unit_roundoff(subject: Subject) -> float:
    """Return the unit roundoff of the dtype that `subject` declares: 2^-24 for float32, and 2^-53 for float64."""
    return float(np.finfo(get_declarations(subject).dtype).eps) / 2


def count_summation_roundings(term_count: int) -> float:
    """Bound the error of a sum of products in any order, in unit roundoffs, relative to the sum of their magnitudes.

    For n = `term_count` <= 64 the result is the worst case, n. Beyond that it is 8 sqrt(n), which independent rounding
    errors exceed with probability below 2 n exp(-32), by Hoeffding's inequality.
    """
    return min(term_count, 8 * math.sqrt(term_count))
