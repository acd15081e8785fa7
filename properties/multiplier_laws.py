"""The laws of a Fourier multiplier that both a layer subject and a discovered operator must satisfy.

The functions take measured arrays. Each claim supplies its own inputs, conventions and tolerance. A multiplier is
(channels_out, channels_in, *grid).
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fnocheck.core.arrays import Array, Shape, sup

from . import fourier


def apply_multiplier(multiplier: Array, spectrum: Array, modes: Array, out_shape: Shape) -> Array:
    """Return the output spectrum, (channels_out, *out_shape), of a layer that passes `modes`, (count, d).

    `multiplier` may be measured on any grid that resolves `modes`. A mode reads the bin of its alias in the input's
    `spectrum`, and is added to the bin of its alias in the output.
    """
    weights = fourier.select_bins(multiplier, modes)
    products = np.einsum("oik,ik->ko", weights, fourier.select_bins(spectrum, modes))
    output = np.zeros((len(multiplier), *out_shape), complex)
    np.add.at(np.moveaxis(output, 0, -1), tuple((modes % out_shape).T), products)
    return output


def predict_across_grids(
    multiplier: Array,
    spectrum: Array,
    actual: Array,
    windows: Iterable[Array],
    factors: Sequence[float] = (1,),
    norm: Callable[[Array], float | np.floating] = sup,
) -> Array:
    """Return the output spectrum that `multiplier` predicts on another grid, under the convention nearest to `actual`.

    Parameters:
        multiplier: measured on the reference grid. A mode that this grid does not resolve is dropped.
        spectrum: the input, (channels_in, *grid).
        actual: the measured output, (channels_out, *out_shape).
        windows: the modes that pass under each convention, each (count, d).
        factors: the scale of the output under each convention.
        norm: measures the difference between `actual` and a prediction.
    """
    predictions = []
    for window in windows:
        modes = window[fourier.is_resolved(window, multiplier.shape[2:])]
        output = apply_multiplier(multiplier, spectrum, modes, actual.shape[1:])
        predictions += [factor * output for factor in factors]
    return min(predictions, key=lambda expected: norm(actual - expected))


def find_violating_mode(errors: Array, tolerance: float, max_ratio: float = 100) -> fourier.Mode:
    """Return the lowest mode whose error exceeds `tolerance` and is within the factor `max_ratio` of the largest.

    `errors` is (*grid). If none exceeds `tolerance`, the result is the mode with the largest error.
    """
    largest_error = errors.max()
    is_large = errors > max(tolerance, largest_error / max_ratio)
    return fourier.list_modes_by_frequency(is_large | (errors == largest_error))[0]


def fit_factor(actual: Array, expected: Array) -> complex:
    """Return the least-squares solution c of `actual` = c `expected`, or 0 if `expected` is zero."""
    return complex(np.vdot(expected, actual) / (np.vdot(expected, expected) or 1))


def format_factor(factor: complex, digit_count: int) -> str:
    """Format `factor` with `digit_count` digits, as a real number if its imaginary part rounds to zero."""
    return f"{np.real_if_close(np.round(factor, digit_count)):.{digit_count}g}"
