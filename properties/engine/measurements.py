"""The measurements that a check function yields, and the validation of a subject's output."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from fnocheck.core.arrays import Array as Array
from fnocheck.core.arrays import sup as sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

Number = float | Fraction


@dataclass(frozen=True)
class Diagnosis:
    """The reason why a case fails. `Finding` has the same fields, and describes them."""

    cause: Cause | None
    message: str
    chart: str | None = None
    script: str | None = None

    @classmethod
    def from_relative_error(cls, dtype: str, relative_error: float, context: str = "") -> Self:
        """Return the diagnosis that the subject is less precise than `dtype`. `context` names the measurement."""
        message = (
            f"the subject declares {dtype}, but has a relative error of {relative_error:.1e}: "
            f"about {-math.log2(relative_error):.0f} correct bits"
        )
        return cls(Cause.PRECISION, f"{message} ({context})" if context else message)


@dataclass(frozen=True)
class Inequality:
    """The measurement `observed <= bound + tolerance`. It is violated if any of the three numbers is not finite.

    The numbers may be fractions, which are compared exactly.

    Attributes:
        label: the name of the measured quantity in reports.
        observed: the measured value.
        bound: the theoretical bound, or the allowed difference between the subject and the oracle.
        tolerance: the error that rounding or the time step may add to `observed`.

    Examples:
        >>> from fnocheck import Inequality
        >>> inequality = Inequality("the norm", observed=0.5, bound=2.0)
        >>> inequality.holds, inequality.ratio
        (True, 0.25)
        >>> print(Inequality("the norm", 3.0, 2.0, tolerance=1e-6))
        the norm: observed 3, allowed 2 + 1e-06
    """

    label: str
    observed: Number
    bound: Number
    tolerance: Number = 0

    @property
    def is_finite(self) -> bool:
        """Whether `observed`, `bound` and `tolerance` are all finite."""
        return _is_finite(self.observed) and _is_finite(self.bound) and _is_finite(self.tolerance)

    @property
    def holds(self) -> bool:
        """Whether the inequality is satisfied."""
        return bool(self.is_finite and self.observed <= self.bound + self.tolerance)

    @property
    def ratio(self) -> float | None:
        """observed / (bound + tolerance), which exceeds 1 for a violation, or None if that is not a finite number."""
        if self.is_finite and self.bound + self.tolerance > 0:
            ratio = self.observed / (self.bound + self.tolerance)
            return float(ratio) if _is_representable(ratio) else None
        return 0.0 if self.holds else None

    def __str__(self) -> str:
        tolerance = f" + {_format_number(self.tolerance)}" if self.tolerance else ""
        return (
            f"{self.label}: observed {_format_number(self.observed)}, allowed {_format_number(self.bound)}{tolerance}"
        )


@dataclass(frozen=True)
class Equality:
    """The measurement `observed == expected`, for exact values such as integers, fractions or sets.

    Attributes:
        label: the name of the measured quantity in reports.
        observed: the measured value.
        expected: the value that the claim predicts.

    Examples:
        >>> from fnocheck import Equality
        >>> equality = Equality("the mode count", observed=8, expected=9)
        >>> equality.holds
        False
        >>> print(equality)
        the mode count: got 8, expected 9
    """

    label: str
    observed: object
    expected: object

    @property
    def holds(self) -> bool:
        """Whether the two values are equal."""
        return bool(self.observed == self.expected)

    def __str__(self) -> str:
        return f"{self.label}: got {self.observed!s:.200}, expected {self.expected!s:.200}"


def require_inequality(inequality: Inequality, cause: Cause) -> Inequality:
    """Return `inequality` if it holds. Otherwise raise ViolationError with `cause`, which overrides the claim's."""
    if not inequality.holds:
        raise ViolationError(str(inequality), cause)
    return inequality


def checked(output: object, shape: tuple[int, ...], complex_data: bool = False) -> Array:
    """Validate the output of a subject, and convert it to double precision.

    Parameters:
        output: what the subject returned.
        shape: the expected shape.
        complex_data: whether complex numbers are allowed.

    Returns:
        A new array of this shape, in complex128 if `complex_data` and otherwise in float64.

    Raises:
        ViolationError: if `output` has another shape, has the wrong kind of dtype, or is not finite. In a check
            function, this exception fails the case.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import checked
        >>> checked(np.ones(3, dtype=np.float32), (3,)).dtype
        dtype('float64')
        >>> checked(np.ones(3), (4,))
        Traceback (most recent call last):
        fnocheck.core.errors.ViolationError: the output has shape (3,), expected (4,)
    """
    array = np.asarray(output)
    if array.shape != shape:
        raise ViolationError(f"the output has shape {array.shape}, expected {shape}", Cause.MALFORMED)
    if array.dtype.kind not in ("fiuc" if complex_data else "fiu"):
        expected = "complex" if complex_data else "real"
        raise ViolationError(f"the output has type {array.dtype}, expected {expected} numbers", Cause.MALFORMED)
    if nonfinite_count := array.size - np.count_nonzero(np.isfinite(array)):
        raise ViolationError(f"{nonfinite_count} of the output's {array.size} values are not finite", Cause.NOT_FINITE)
    return array.astype(np.complex128 if complex_data else np.float64)


def compare_output(label: str, output: object, expected: Array, tolerance: float) -> Inequality:
    """Validate `output`, and return the inequality max |output - expected| <= `tolerance`."""
    return Inequality(label, sup(checked(output, expected.shape, np.iscomplexobj(expected)) - expected), tolerance)


def _is_finite(number: Number) -> bool:
    """Return whether `number` is finite. An integer or a fraction is, even if it overflows a float."""
    return (not isinstance(number, float) and isinstance(number, int | Fraction)) or math.isfinite(number)


def _is_representable(number: Number) -> bool:
    """Return whether `number` converts to a float without overflow."""
    return -1e300 < number < 1e300


def _format_number(number: Number) -> str:
    return f"{float(number):.6g}" if isinstance(number, float) or _is_representable(number) else "more than 1e300"
