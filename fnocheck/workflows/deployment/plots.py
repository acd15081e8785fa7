"""The plots of an evaluation. Their layout is fixed, because a layout engine takes longer than most evaluations."""

from collections.abc import Sequence

import numpy as np
from matplotlib import style
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from fnocheck import impl

from ..plots import encode_png
from .evaluation import ErrorSpectrum, WorstSample


@style.context("default")
def plot_spectrum(spectrum: ErrorSpectrum) -> bytes:
    """Return a PNG image of the energy of the error and of the targets in each shell."""
    figure = Figure((6, 4))
    figure.subplots_adjust(left=0.14, bottom=0.12, right=0.98, top=0.92)
    axes = figure.add_subplot(xlabel="wavenumber |h|", ylabel="mean square in the shell", title="The error spectrum")
    axes.plot(spectrum.target, ".-", color="0.5", label="target")
    axes.plot(spectrum.error, ".-", label="error")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:.0e}")  # the default loads the parser of mathematical text
    axes.minorticks_off()
    axes.legend()
    return encode_png(figure)


@style.context("default")
def plot_worst_samples(samples: Sequence[WorstSample]) -> bytes:
    """Return a PNG image with the target, the prediction and the error of each sample. It shows real parts."""
    figure = Figure((10, 3 * len(samples)))
    for sample, row in zip(samples, figure.subfigures(len(samples), squeeze=False).flat, strict=True):
        row.suptitle(f"Sample {sample.index}: relative error {sample.relative_error:.3g} ({sample.frame_label})")
        (_draw_images if sample.points and sample.points.dim > 1 else _draw_lines)(row, sample)
    return encode_png(figure)


def _draw_lines(row: SubFigure, sample: WorstSample) -> None:
    target = np.real(sample.target.numpy())
    prediction = np.real(sample.prediction.numpy())
    x = sample.points.coordinates().numpy()[:, 0] if sample.points else np.arange(len(target))
    order = x.argsort()
    value_axes, error_axes = row.subplots(1, 2, gridspec_kw={"left": 0.08, "right": 0.98, "bottom": 0.1, "top": 0.85})
    value_axes.plot(x[order], target[order], "k--", label="target")
    value_axes.plot(x[order], prediction[order], label="prediction")
    value_axes.legend()
    error_axes.plot(x[order], (prediction - target)[order], color="C3", label="error")
    error_axes.legend()


def _draw_images(row: SubFigure, sample: WorstSample) -> None:
    """Draw the first two axes: of a grid the plane through the largest error, and of a lattice all points."""
    error = sample.prediction - sample.target
    worst_index = np.unravel_index(int(error.abs().argmax()), error.shape)

    def select_plane(values: Tensor) -> np.ndarray:
        return np.real(values.numpy()[(slice(None),) * min(2, values.ndim) + worst_index[2:]])

    fields = {"target": select_plane(sample.target), "prediction": select_plane(sample.prediction)}
    value_colors = {"vmin": min(map(np.min, fields.values())), "vmax": max(map(np.max, fields.values()))}
    limit = float(error.abs().max())
    fields["error"] = select_plane(error)
    for left, (title, values) in zip((0.04, 0.31, 0.67), fields.items(), strict=True):
        axes = row.add_axes((left, 0.08, 0.22, 0.73), xticks=(0, 1), yticks=(0, 1))
        colors = {"vmin": -limit, "vmax": limit, "cmap": "RdBu_r"} if title == "error" else value_colors
        if isinstance(sample.points, impl.Lattice):
            x, y = sample.points.coordinates().numpy().T[:2]
            image: ScalarMappable = axes.scatter(x, y, c=values, s=12, **colors)
        else:
            image = axes.imshow(values.T, origin="lower", extent=(0, 1, 0, 1), **colors)
        axes.set_title(title, y=1)
        if title != "target":  # it has the scale of the prediction
            row.colorbar(image, row.add_axes((left + 0.23, 0.08, 0.012, 0.73)), ticks=MaxNLocator(4))
