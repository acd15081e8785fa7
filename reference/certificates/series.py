"""Balls of real functions on a time slab: an exact polynomial in space and time, and a radius in the sup norm.

With s = (z + 1/z) / 2 running from -1 to 1 over the slab, the midpoint is

    2^exponent sum_{n, k} values[|n|, k + K] z^n (cos k.x - sin k.x).

So `values` holds Re c + Im c for the Fourier coefficients c, and every array is a real function. The values are Python
integers, and flint multiplies them exactly. Call everything here inside `use_precision`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from flint import acb, arb, fmpz_poly

from ..balls import Balls
from ..errors import AccuracyError
from .extrema import enclose_maximum
from .reactions import differentiate_chebyshev

MAX_PRODUCT_WORD_COUNT = 2**25
"""The limit on the size of one product, in 64-bit words. Its peak memory is about 60 bytes for each."""


class ProductLimitError(AccuracyError):
    """The exact products of a proof are too large. A less accurate approximate solution has smaller ones."""


@dataclass(frozen=True)
class Series:
    """The functions within `radius` of the polynomial with the integer `values`, (orders, *modes)."""

    values: Balls
    exponent: int
    radius: arb = field(default_factory=arb)

    @classmethod
    def from_balls(cls, coefficients: Balls, exponent: int) -> "Series":
        """Enclose the real function with these Chebyshev-Fourier `coefficients`, which are complex balls."""
        scaled = np.frompyfunc(lambda ball: ball.real + ball.imag, 1, 1)(coefficients) * arb(2) ** -exponent
        scaled[1:] /= 2
        values = np.frompyfunc(_floor_midpoint, 1, 1)(scaled)
        error = sum(map(abs, (scaled - values).flat), arb(0))
        return cls(values, exponent, (3 * error * arb(2) ** exponent).upper())

    @classmethod
    def from_constant(cls, value: arb, dim: int, exponent: int) -> "Series":
        return cls.from_balls(np.full((1,) * (dim + 1), acb(value), dtype=object), exponent)

    @classmethod
    def round_floats(cls, coefficients: Balls, exponent: int) -> "Series":
        """Return an exact series near the one with these complex128 Chebyshev-Fourier `coefficients`."""
        scaled = np.ldexp(coefficients.real + coefficients.imag, -exponent)
        scaled[1:] /= 2
        return cls(np.frompyfunc(round, 1, 1)(scaled), exponent)

    @property
    def degrees(self) -> tuple[int, ...]:
        return tuple(size // 2 for size in self.values.shape[1:])

    @property
    def unit(self) -> arb:
        return arb(2) ** self.exponent

    def get_midpoint(self) -> "Series":
        return Series(self.values, self.exponent)

    def add(self, other: "Series", sign: int = 1) -> "Series":
        """Return the sum, or the difference if `sign` is -1."""
        exponent = min(self.exponent, other.exponent)
        values = np.zeros(np.maximum(self.values.shape, other.values.shape), dtype=object)
        _view_block(values, self.values.shape)[...] = self.round_values(exponent).values
        block = _view_block(values, other.values.shape)
        (np.add if sign > 0 else np.subtract)(block, other.round_values(exponent).values, out=block)
        return Series(values, exponent, self.radius + other.radius)

    def scale(self, factor: arb) -> "Series":
        """Return the product with a ball. It is exact if `factor` is."""
        mantissa, exponent = factor.mid().man_exp()
        radius = self.radius * factor.abs_upper()
        if not factor.is_exact():
            radius += factor.rad() * self.bound_midpoint()
        return Series(self.values * int(mantissa), self.exponent + int(exponent), radius)

    def round_values(self, exponent: int) -> "Series":
        """Return an enclosure whose values are multiples of 2^`exponent`."""
        shift = exponent - self.exponent
        if shift <= 0:
            return Series(self.values << -shift, exponent, self.radius) if shift else self
        return Series(self.values >> shift, exponent, self.radius + 3 * self.values.size * arb(2) ** exponent)

    def sum_orders(self) -> Balls:
        """Return for each mode a bound on its coefficient over the slab, as an integer multiple of `unit`."""
        return _sum_orders(np.abs(self.values))

    def bound_midpoint(self) -> arb:
        """Return a bound on the sup norm of the midpoint."""
        return arb(2).sqrt() * int(self.sum_orders().sum()) * self.unit

    def truncate(self, tolerance: arb) -> "Series":
        """Return an enclosure without the highest orders and modes, whose radius is at most `tolerance` larger."""
        magnitudes = np.abs(self.values)
        limit = _floor_midpoint(tolerance / self.unit / (3 * magnitudes.ndim))
        order_sums = magnitudes.reshape(len(magnitudes), -1).sum(axis=1)
        shape = [len(magnitudes) - int((order_sums[:0:-1].cumsum() <= limit).sum())]
        mode_sums = _sum_orders(magnitudes[: shape[0]])
        for axis, size in enumerate(mode_sums.shape):
            sums = np.moveaxis(mode_sums, axis, 0).reshape(size, -1).sum(axis=1)
            shape.append(size - 2 * int(((sums + sums[::-1])[: size // 2].cumsum() <= 2 * limit).sum()))
        omitted = (
            2 * order_sums[shape[0] :].sum() + mode_sums.sum() - _view_block(mode_sums[None], [1, *shape[1:]]).sum()
        )
        return Series(_view_block(self.values, shape), self.exponent, self.radius + arb(2).sqrt() * omitted * self.unit)

    def differentiate(self) -> "Series":
        """Return the derivative of the midpoint in s."""
        coefficients = self.values * 2
        coefficients[0] = self.values[0]
        derivative = differentiate_chebyshev(coefficients)
        derivative[0] *= 2
        return Series(derivative, self.exponent - 1)

    def evaluate_in_time(self, s: arb) -> "Series":
        """Return the function at one point of [-1, 1], as a series with one order."""
        total = replace(self, values=self.values[:1])
        for order in range(1, len(self.values)):
            weight = 2 * (s**order if s in (-1, 1) else s.chebyshev_t(order))
            total = total.add(Series(self.values[order : order + 1], self.exponent).scale(weight))
        return total

    def evaluate_at_point(self, point: Sequence[arb]) -> arb:
        """Return the value at `point` of [0, 2 pi)^d, for a series with one order."""
        values = self.convert_to_balls()[0]
        for x, degree in zip(point, self.degrees, strict=True):
            values = np.tensordot([acb(0, k * x).exp() for k in range(-degree, degree + 1)], values, 1)
        value: arb = values.item().real + arb(0, self.radius.upper())
        return value

    def convert_to_balls(self) -> Balls:
        """Return the midpoint's coefficients of z^n exp(i k.x) for n >= 0, as complex balls."""
        mirror = _reflect_modes(self.values)
        return np.asarray(np.frompyfunc(acb, 2, 1)(self.values + mirror, self.values - mirror) * (self.unit / 2))

    def bound_range(self, tolerance: float) -> tuple[arb, arb]:
        """Return bounds on the least and the greatest value, within about `tolerance` times the variation."""
        mean = Series(_view_block(self.values, [1] * self.values.ndim), self.exponent)
        variation = self.add(mean, -1)
        variation = variation.truncate(tolerance * variation.unit * max(np.abs(variation.values).flat))
        balls = _mirror_orders(variation.convert_to_balls())
        centre = mean.values.item() * mean.unit + arb(0, variation.radius.upper())
        lower = centre - enclose_maximum(-balls, tolerance)[1]
        return lower.lower(), (centre + enclose_maximum(balls, tolerance)[1]).upper()


def multiply_midpoints(first: Series, second: Series) -> tuple[Series, int]:
    """Return the exact product of the midpoints, and its size in words.

    Kronecker substitution maps each array to one polynomial, with strides so wide that no two terms of the product
    share a power. With the even and odd parts a and b of `second` in k, the product is h * a + h(-k) * b.

    Raises:
        ProductLimitError: if that size exceeds `MAX_PRODUCT_WORD_COUNT`.
    """
    order_count, *widths = (sum(sizes) - 1 for sizes in zip(first.values.shape, second.values.shape, strict=True))
    stride = math.prod(widths)
    bit_count = sum(max(np.abs(factor.values).flat).bit_length() for factor in (first, second))
    word_count = 2 * order_count * stride * (bit_count // 64 + 1)
    if word_count > MAX_PRODUCT_WORD_COUNT:
        raise ProductLimitError(f"a product needs {word_count} words, above the limit of {MAX_PRODUCT_WORD_COUNT}")

    def pack_values(values: Balls) -> fmpz_poly:
        packed = np.zeros((2 * len(values) - 1, *widths), dtype=object)
        packed[(slice(None), *map(slice, values.shape[1:]))] = _mirror_orders(values)
        return fmpz_poly(packed.ravel().tolist())

    mirror = _reflect_modes(second.values)
    product = pack_values(first.values) * pack_values(second.values + mirror)
    product += pack_values(_reflect_modes(first.values)) * pack_values(second.values - mirror)
    coefficients = product.right_shift((order_count - 1) * stride).coeffs()
    values = np.zeros(order_count * stride, dtype=object)
    values[: len(coefficients)] = np.fromiter(map(int, coefficients), object, len(coefficients))
    return Series(values.reshape(order_count, *widths), first.exponent + second.exponent - 1), word_count


def compose_polynomial(coefficients: Sequence[arb], x: Series, tolerance: arb) -> tuple[Series, int]:
    """Enclose sum_n coefficients[n] T_n(x) for an exact series with |x| <= 1. Also return the words of its products.

    Each intermediate result of Clenshaw's recurrence is truncated and rounded. An error g in b_n is the same as adding
    g to coefficients[n], so it changes the sum by at most sup |g|, and the radii do not pass through the recurrence.
    """
    tolerance /= 2 * len(coefficients)
    exponent = compute_exponent(tolerance / (64 * x.values.size))
    doubled = replace(x, exponent=x.exponent + 1)
    previous = current = Series.from_constant(arb(0), len(x.degrees), exponent)
    radius = arb(0)
    word_count = 0
    for order in reversed(range(len(coefficients))):
        following = Series.from_constant(coefficients[order], len(x.degrees), exponent).add(previous, -1)
        if order < len(coefficients) - 1:
            product, product_word_count = multiply_midpoints(doubled if order else x, current)
            word_count += product_word_count
            following = (product.truncate(tolerance).round_values(exponent) if order else product).add(following)
        radius += following.radius
        previous = current
        current = following.get_midpoint()
    return replace(current, radius=radius), word_count


def compute_exponent(value: arb) -> int:
    """Return about floor(log2(`value`)), for a positive `value`."""
    mantissa, exponent = value.mid().man_exp()
    return int(mantissa.bit_length() + exponent) - 1


def _floor_midpoint(value: arb) -> int:
    mantissa, exponent = map(int, value.mid().man_exp())
    return mantissa << exponent if exponent >= 0 else mantissa >> -exponent


def _view_block(values: Balls, shape: Sequence[int]) -> Balls:
    """Return the view of the lowest orders and the central modes with this `shape`."""
    margins = [(old - new) // 2 for old, new in zip(values.shape[1:], shape[1:], strict=True)]
    return values[(slice(shape[0]), *(slice(m, m + size) for m, size in zip(margins, shape[1:], strict=True)))]


def _sum_orders(magnitudes: Balls) -> Balls:
    return np.asarray(2 * magnitudes.sum(axis=0) - magnitudes[0])


def _reflect_modes(values: Balls) -> Balls:
    return np.flip(values, tuple(range(1, values.ndim)))


def _mirror_orders(values: Balls) -> Balls:
    return np.concatenate([values[:0:-1], values])
