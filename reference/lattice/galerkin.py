"""The Galerkin system of Section 4.1, assembled entry by entry and solved in rationals, and the paper's forcing."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from operator import mul, sub
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat
from numpy.typing import NDArray

from ..balls import Real, get_context
from .sets import Mode

ComplexRational = tuple[Fraction, Fraction]
"""The real and the imaginary part of a complex number."""

Series = Mapping[Mode, ComplexRational]
_ZERO = Fraction(0), Fraction(0)


def solve_system(field: Series, load: Series, modes: Sequence[Mode]) -> dict[Mode, ComplexRational]:
    """Return the coefficients u-hat on `modes` of the Galerkin solution with mean 0.

    For each l != 0, the sum of (h.l) a-hat(l - h) u-hat(h) over h != 0 equals load(l). `field` is a-hat, and `load` is
    f-hat / (4 pi^2).
    """
    nonzero_modes = [mode for mode in modes if any(mode)]
    rows = []
    for row in nonzero_modes:
        entries = [
            [part * sum(map(mul, row, h)) for part in field.get(tuple(map(sub, row, h)), _ZERO)] for h in nonzero_modes
        ]
        rows += [[x for re, im in entries for x in (re, -im)], [x for re, im in entries for x in (im, re)]]
    right_side = [[part] for row in nonzero_modes for part in load.get(row, _ZERO)]
    matrix, column = (
        fmpq_mat([[fmpq(x.numerator, x.denominator) for x in row] for row in table]) for table in (rows, right_side)
    )
    parts = [Fraction(int(x.p), int(x.q)) for x in matrix.solve(column).entries()]
    coefficients = zip(parts[::2], parts[1::2], strict=True)
    return dict.fromkeys(modes, _ZERO) | dict(zip(nonzero_modes, coefficients, strict=True))


def compute_load(field: Series, solution: Series) -> dict[Mode, ComplexRational]:
    """Return the coefficients of -div(a grad u) / (4 pi^2) for a = `field` and u = `solution`, by the product rule."""
    load: dict[Mode, ComplexRational] = {}
    for field_mode, (a_real, a_imag) in field.items():
        for solution_mode, (u_real, u_imag) in solution.items():
            factor = sum(map(mul, solution_mode, solution_mode)) + sum(map(mul, field_mode, solution_mode))
            mode = tuple(map(sum, zip(field_mode, solution_mode, strict=True)))
            re, im = load.get(mode, _ZERO)
            load[mode] = (
                re + factor * (a_real * u_real - a_imag * u_imag),
                im + factor * (a_real * u_imag + a_imag * u_real),
            )
    return load


def compute_residuals(
    field_modes: NDArray[Any], fields: NDArray[Any], modes: NDArray[Any], solutions: NDArray[Any], load: NDArray[Any]
) -> NDArray[Any]:
    """Return the coefficients of f + div(a grad u) in float64, as (batch, modes).

    `fields` is (batch, field modes), `solutions` is (batch, modes), and `load` is f-hat, of shape (modes,).
    """
    row_by_mode = {mode: row for row, mode in enumerate(map(tuple, modes.tolist()))}
    residuals = np.tile(load[:, None].astype(complex), len(fields))
    solutions = solutions.T.copy()
    for shift, coefficients in zip(field_modes, fields.T, strict=True):
        rows = np.array([row_by_mode.get(mode, -1) for mode in map(tuple, (modes + shift).tolist())])
        columns = np.flatnonzero(rows >= 0)
        products = 4 * np.pi**2 * (modes[rows[columns]] * modes[columns]).sum(axis=1)
        residuals[rows[columns]] -= products[:, None] * solutions[columns] * coefficients
    return residuals.T


def sum_profile_poles(wavenumber: int) -> float:
    """Return `integrate_profile(wavenumber)` for |wavenumber| >= 8, from the partial fractions of tanh.

    phi(s) - 250 is 250 tanh(3 s / 2), whose poles are +-i y_n with y_n = (2 n + 1) pi / 3. The sine series of
    s / (s^2 + y^2), for s = sin(2 pi t), has the coefficients 2 exp(-k asinh y) / sqrt(1 + y^2) at odd k.
    """
    poles = (2 * np.arange(100) + 1) * np.pi / 3
    terms = np.exp(-abs(wavenumber) * np.arcsinh(poles)) / np.sqrt(1 + poles**2)
    return float(np.sign(wavenumber) * (wavenumber % 2) * 1000 / 3 * terms.sum())


def integrate_profile(wavenumber: int) -> Real:
    """Return the integral over [0, 1] of phi(sin(2 pi t)) sin(2 pi k t), for k = `wavenumber`.

    phi is the profile of the paper's forcing. For k = 0 the result is the mean of phi(sin(2 pi t)).
    """
    mp = get_context(120)

    def evaluate_integrand(t: Real) -> Real:
        return _evaluate_profile(t) * (mp.sinpi(2 * wavenumber * t) if wavenumber else 1)

    return mp.quad(evaluate_integrand, mp.linspace(0, 1, 9), method="gauss-legendre")


@lru_cache(maxsize=2048)
def _evaluate_profile(t: Real) -> Real:
    """Return phi(sin(2 pi t)). The quadratures for all wavenumbers have the same nodes."""
    return 500 / (1 + t.context.exp(-3 * t.context.sinpi(2 * t)))
