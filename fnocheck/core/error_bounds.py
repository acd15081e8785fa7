"""The result of an a posteriori certificate."""

import math
from dataclasses import dataclass, field

import numpy as np

from .arrays import Array

MAX_BOUND_RATIO = 1.05
"""A float64 certificate is refined until upper <= this factor times lower."""

MAX_RIGOROUS_BOUND_RATIO = 1.1


@dataclass(frozen=True, eq=False)
class ErrorBounds:
    """Lower and upper bounds on the absolute error of each sample's prediction.

    Attributes:
        equation: "elliptic" or "heat".
        norm: "l2" (the root mean square), "h1" (that of the gradient) or "sup".
        is_rigorous: whether the bounds were evaluated in ball arithmetic.
        lower: (samples,), at the last time for a rollout. It is 0 where there is no bound.
        upper: (samples,), at the last time for a rollout. It is infinite where there is no bound.
        reasons: for each sample, why it has no bound or a wide interval; None if its interval is tight.
        error_coefficients: for each sample, the centred Fourier coefficients (2 K_1 + 1, ..., 2 K_d + 1) of the
            prediction minus the validated solution, or None if there is none. High modes may be omitted.
        times: (times,) for a rollout, and otherwise None.
        lower_by_time: (samples, times) for a rollout.
        upper_by_time: (samples, times) for a rollout.
        relative_upper: (samples,), an upper bound on the error over the norm of the true solution, if it was computed.
        grid: the number of points along each axis of one prediction.
    """

    equation: str
    norm: str
    is_rigorous: bool
    lower: Array
    upper: Array
    reasons: tuple[str | None, ...]
    error_coefficients: tuple[Array | None, ...] = field(default=(), repr=False)
    times: Array | None = field(default=None, repr=False)
    lower_by_time: Array | None = field(default=None, repr=False)
    upper_by_time: Array | None = field(default=None, repr=False)
    relative_upper: Array | None = field(default=None, repr=False)
    grid: tuple[int, ...] = field(default=(), repr=False)

    def get_exit_code(self, max_error: float | None = None) -> int:
        """Return 0 if every upper bound is at most `max_error`, 1 if a lower bound exceeds it, and otherwise 3.

        Without `max_error`, return 0 if every sample has a bound, and otherwise 3.
        """
        threshold = math.inf if max_error is None else max_error
        if (self.lower > threshold).any():
            return 1
        return 0 if (np.isfinite(self.upper) & (self.upper <= threshold)).all() else 3

    def to_dict(self) -> dict[str, object]:
        """Return the output of `--json`, in which both bounds are None where there is no bound."""
        result: dict[str, object] = {"equation": self.equation, "norm": self.norm, "rigorous": self.is_rigorous}
        result["lower"] = _list_bounds(self.lower, self.upper)
        result["upper"] = _list_bounds(self.upper, self.upper)
        result["reasons"] = list(self.reasons)
        if self.relative_upper is not None:
            result["relative_upper"] = _list_bounds(self.relative_upper, self.relative_upper)
        if self.times is not None and self.lower_by_time is not None and self.upper_by_time is not None:
            result["times"] = self.times.tolist()
            result["lower_by_time"] = _list_bounds(self.lower_by_time, self.upper_by_time)
            result["upper_by_time"] = _list_bounds(self.upper_by_time, self.upper_by_time)
        return result


def _list_bounds(bounds: Array, upper: Array) -> object:
    values = bounds.astype(object)
    values[~np.isfinite(upper)] = None
    return values.tolist()
