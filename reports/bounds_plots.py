"""The plots of error bounds: by sample, along a rollout, and where in space and in the spectrum one error lies.

Their layout is fixed and their tick labels are plain text. A layout engine, mathematical text and minor ticks would
make them four times as slow.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from fnocheck.core.arrays import Array
from fnocheck.core.error_bounds import ErrorBounds

from .colors import DATA_COLOR, THEORY_COLOR
from .plots import STYLE, format_svg

_STYLES: list[Any] = ["default", STYLE]
_MARGINS = {"left": 0.12, "right": 0.98, "bottom": 0.15, "top": 0.9}
_MIN_POINT_COUNTS = {1: 512, 2: 128, 3: 48}
_SPECTRUM_DECADE_COUNT = 8
_MAX_VECTOR_SAMPLE_COUNT = 2000


@style.context(_STYLES)
def plot_intervals(bounds: ErrorBounds, max_error: float | None) -> str:
    """Return an <svg> element with each sample's interval, and the ratio of its ends."""
    figure = Figure(figsize=(9, 3.6))
    error_axes, ratio_axes = figure.subplots(2, sharex=True, height_ratios=(3, 1), gridspec_kw=_MARGINS)
    indices = np.flatnonzero(np.isfinite(bounds.upper))
    lower = bounds.lower[indices]
    upper = bounds.upper[indices]
    is_rasterized = len(indices) > _MAX_VECTOR_SAMPLE_COUNT
    if upper.any():
        error_axes.set_yscale("log")
    error_axes.plot(indices, upper, "v", color=DATA_COLOR, markersize=4, label="upper bound", rasterized=is_rasterized)
    is_positive = lower > 0
    error_axes.plot(
        indices[is_positive], lower[is_positive], "_", color=THEORY_COLOR, label="lower bound", rasterized=is_rasterized
    )
    if max_error:
        error_axes.axhline(max_error, color="#cf222e", linestyle="--", linewidth=1, label="--max-error")
    bottom, top = error_axes.get_ylim()
    segments = np.stack([np.maximum(lower, bottom), upper, np.full(len(upper), np.nan)], axis=1)  # NaN ends a segment
    error_axes.plot(indices.repeat(3), segments.ravel(), color=DATA_COLOR, linewidth=1, rasterized=is_rasterized)
    unbounded_indices = np.flatnonzero(~np.isfinite(bounds.upper))
    if len(unbounded_indices):
        error_axes.plot(
            unbounded_indices, [top] * len(unbounded_indices), "x", color="#cf222e", label="no bound", clip_on=False
        )
    error_axes.set(ylim=(bottom, top), ylabel=f"{bounds.norm} error")
    _set_plain_ticks(error_axes)
    ratios = upper[is_positive] / lower[is_positive]
    ratio_axes.plot(indices[is_positive], ratios, ".", color=DATA_COLOR, rasterized=is_rasterized)
    ratio_axes.set(xlabel="sample", ylabel="ratio", ylim=(1, 1.01 * ratios.max(initial=1.05)))
    ratio_axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(frameon=False, loc="upper center", ncols=4)
    return format_svg(figure)


@style.context(_STYLES)
def plot_rollout(times: Array, lower: Array, upper: Array, sample_indices: Sequence[int]) -> str:
    """Return an <svg> element with the bands `lower` to `upper`, (samples, times), of these samples."""
    figure = Figure(figsize=(9, 3.2))
    axes = figure.subplots(gridspec_kw=_MARGINS)
    is_shown = np.isfinite(upper) & (upper > 0)
    is_shown[:, 0] = False  # the initial datum has no error
    for index in sample_indices:
        mask = is_shown[index]
        (line,) = axes.plot(times[mask], upper[index, mask], ".-", markersize=3, linewidth=1, label=f"sample {index}")
        axes.fill_between(times[mask], lower[index, mask], upper[index, mask], color=line.get_color(), alpha=0.15)
    axes.set(xlabel="t", ylabel="error", yscale="log" if is_shown[list(sample_indices)].any() else "linear")
    _set_plain_ticks(axes)
    figure.legend(frameon=False, loc="upper center", ncols=len(sample_indices))
    return format_svg(figure)


@style.context(_STYLES)
def plot_error_location(coefficients: Array) -> str:
    """Return an <svg> element with the error whose centred coefficients are given, in space and by wavenumber."""
    coefficients = np.atleast_1d(coefficients.squeeze())
    figure = Figure(figsize=(9, 2.9))
    space_axes, spectrum_axes = figure.subplots(1, 2, gridspec_kw=_MARGINS | {"top": 0.93, "wspace": 0.4})
    _draw_magnitudes(figure, space_axes, coefficients)
    _draw_spectrum(spectrum_axes, coefficients)
    return format_svg(figure)


def _draw_magnitudes(figure: Figure, axes: Axes, coefficients: Array) -> None:
    """Centred coefficients differ from the FFT's order by a factor of modulus 1, which does not change |error|."""
    dim = coefficients.ndim
    grid = [max(size, _MIN_POINT_COUNTS[dim]) for size in coefficients.shape]
    magnitudes = np.abs(np.fft.ifftn(coefficients, grid, range(dim), norm="forward"))
    if dim == 1:
        axes.plot(np.arange(grid[0]) / grid[0], magnitudes, color=DATA_COLOR, linewidth=1)
        axes.set(xlabel="x / period", ylabel="|error|", xlim=(0, 1), ylim=(0, None))
        return
    projection = magnitudes if dim == 2 else magnitudes.max(axis=2)
    image = axes.imshow(projection.T, origin="lower", extent=(0, 1, 0, 1), vmin=0, cmap="magma")
    axes.set(xlabel="x₁ / period", ylabel="x₂ / period")
    figure.colorbar(image, label="|error|" if dim == 2 else "largest |error| along x₃")


def _draw_spectrum(axes: Axes, coefficients: Array) -> None:
    wavenumbers = np.ix_(*(np.arange(size) - size // 2 for size in coefficients.shape))
    shells = np.rint(np.sqrt(sum(k**2 for k in wavenumbers))).astype(int)
    magnitudes = np.abs(coefficients)
    scale = magnitudes.max()
    norms = scale * np.sqrt(np.bincount(shells.ravel(), (magnitudes / scale).ravel() ** 2))
    min_norm = 10.0 ** (math.ceil(math.log10(norms.max())) - _SPECTRUM_DECADE_COUNT)
    norms = norms[: np.flatnonzero(norms >= min_norm)[-1] + 1]
    axes.plot(np.maximum(norms, min_norm), ".-", color=DATA_COLOR, linewidth=1, markersize=4)
    axes.set(xlabel="|k|, rounded", ylabel="l2 error of these modes", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _set_plain_ticks(axes)


def _set_plain_ticks(axes: Axes) -> None:
    """Give the y axis major ticks only. On a logarithmic axis they are powers of 10 from two decades on."""
    bottom, top = axes.get_ylim()
    if axes.get_yscale() == "linear" or top < 10 * bottom:
        axes.yaxis.set_major_locator(MaxNLocator(5))
    else:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 100 * bottom else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
