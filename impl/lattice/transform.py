"""The Fourier transforms of the lattice FNO, and with them all of its sign and scale conventions.

The transforms act on real fields; a complex field is a pair of them. A transform maps a field v to real amplitudes y_j,
and its `Terms` relate those to the modes. With e_h(x) = exp(2 pi i h.x), m points, and sums over the terms (h, j, w),

    sum of v conj(e_h) over the points = sum of w y_j       for y = analyse(v)            (m times eq. (10))
    Re sum_h c[h] e_h = synthesise(y)                       for y_j = Re sum of c[h] conj(w)       (eq. (9))

As these sums imply, modes that share a bin get the same coefficient in an analysis, and add in a synthesis. The tables
are built in NumPy, whose operations on small arrays take a third of the time of torch's.
"""

import math
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arguments import check_size_limit
from ..kernels.method import MAX_MATRIX_ENTRIES, Method, should_use_matrix
from ..kernels.products import apply_matrix_along_axis
from ..kernels.tables import convert_table
from .points import Points

MAX_TERM_COUNT = 2**25


class Terms(NamedTuple):
    """A sparse complex matrix of shape (modes, amplitudes), with the entries `weights`."""

    mode_indices: NDArray[np.intp]
    amplitude_indices: NDArray[np.intp]
    weights: NDArray[np.complex128]


class AxisSizes(NamedTuple):
    """The numbers of points, of basis functions and of cosines on one axis."""

    size: int
    function_count: int
    cosine_count: int


class Transform(Protocol):
    """Converts between real fields, (points, fields), and their real amplitudes, (amplitudes, fields).

    Either axis of the fields may come first in memory.
    """

    amplitude_count: int

    def analyse(self, values: Tensor) -> Tensor:
        """Return the amplitudes of the fields `values`."""

    def synthesise(self, amplitudes: Tensor, points_first: bool) -> Tensor:
        """Return the fields. `points_first` requests the point axis first in memory; the FFT ignores it."""


def create_transform(modes: Tensor, points: Points, method: Method, like: Tensor) -> tuple[Transform, Terms, Terms]:
    """Return the transform for `method`, with the dtype and device of `like`, and its analysis and synthesis terms.

    "auto" uses matrices for few modes.
    """
    bases = list_bases(modes, points)
    if method == "auto" and has_too_many_terms(bases, points):
        method = "fft"
    if not all(should_use_matrix(method, basis.function_count, basis.size, points.size) for basis in bases):
        bins = np.stack([basis.wavenumbers % basis.size for basis in bases], axis=1)
        return _create_fft_transform(bins, points.shape, like)
    terms = build_terms(bases)
    return PrunedTransform(bases, like), terms, terms


class AxisBasis:
    """The cosines and then the sines on `size` equispaced points, for the absolute values of `wavenumbers`."""

    def __init__(self, wavenumbers: NDArray[np.int64], size: int) -> None:
        self.wavenumbers = wavenumbers
        self.size = size
        self.cosine_wavenumbers = np.array(sorted(set(np.abs(wavenumbers).tolist())))
        self.sine_wavenumbers = self.cosine_wavenumbers[_has_sine(self.cosine_wavenumbers, size)]
        self.function_count = len(self.cosine_wavenumbers) + len(self.sine_wavenumbers)
        self.axis_sizes = AxisSizes(size, self.function_count, len(self.cosine_wavenumbers))
        self.has_sine = _has_sine(wavenumbers, size)

    def compute_roots(self) -> NDArray[np.complex128]:
        """Return exp(-2 pi i j / `size`) for each j < `size`."""
        turns = np.arange(self.size) / self.size
        angles = math.tau * (turns - np.rint(turns))
        return np.exp(-1j * angles)

    def build_table(self) -> NDArray[np.float64]:
        """Return the cosines and the negated sines, (size, functions). The phases are reduced in exact integers."""
        indices = np.arange(self.size)[:, None]
        roots = self.compute_roots()
        cosines = roots.real.take(indices * self.cosine_wavenumbers % self.size)
        negated_sines = roots.imag.take(indices * self.sine_wavenumbers % self.size)
        return np.concatenate([cosines, negated_sines], axis=1)

    def extend_terms(self, terms: Terms) -> Terms:
        """Multiply the `terms` of the preceding axes by exp(-i k x) = cos(|k| x) + i sign(k) (-sin(|k| x))."""
        wavenumbers = self.wavenumbers[terms.mode_indices]
        has_sine = self.has_sine[terms.mode_indices]
        magnitudes = np.abs(wavenumbers)
        offsets = terms.amplitude_indices * self.function_count
        cosine_indices = offsets + self.cosine_wavenumbers.searchsorted(magnitudes)
        sine_indices = offsets + len(self.cosine_wavenumbers) + self.sine_wavenumbers.searchsorted(magnitudes)
        sine_weights = 1j * terms.weights * np.sign(wavenumbers)
        return Terms(
            np.concatenate([terms.mode_indices, terms.mode_indices[has_sine]]),
            np.concatenate([cosine_indices, sine_indices[has_sine]]),
            np.concatenate([terms.weights, sine_weights[has_sine]]),
        )


def list_bases(modes: Tensor, points: Points) -> list[AxisBasis]:
    """Return the basis of `modes` on each array axis. A lattice has one such axis."""
    columns = zip(points.compute_bins(modes).numpy(force=True).T, points.shape, strict=True)
    return [AxisBasis((column + size // 2) % size - size // 2, size) for column, size in columns]


def has_too_many_terms(bases: list[AxisBasis], points: Points) -> bool:
    """Return whether `build_terms` would be slower to apply than an FFT."""
    return _count_terms(bases) > min(8 * max(points.size, len(bases[0].wavenumbers)), MAX_TERM_COUNT)


def build_terms(bases: list[AxisBasis]) -> Terms:
    """Return the terms of the products of one function of each of `bases`."""
    check_size_limit(
        'with method="matrix", the number of cosine and sine products', _count_terms(bases), MAX_TERM_COUNT
    )
    mode_count = len(bases[0].wavenumbers)
    terms = Terms(np.arange(mode_count), np.zeros(mode_count, np.intp), np.ones(mode_count, np.complex128))
    for basis in bases:
        terms = basis.extend_terms(terms)
    return terms


def _count_terms(bases: list[AxisBasis]) -> int:
    """Each axis on which a mode has a sine doubles the number of its terms."""
    return int(np.sum(2.0 ** sum(basis.has_sine for basis in bases)))


def list_steps(
    axes: tuple[AxisSizes, ...], field_count: int, points_first: bool, is_synthesis: bool
) -> list[tuple[int, int, int]]:
    """Return the axis of each product in turn, with the numbers of elements that precede and follow it in memory."""
    shape = [axis.function_count if is_synthesis else axis.size for axis in axes]
    order = list(range(len(axes)))
    # The product that reads or writes the points dominates the cost. It is fastest along the second axis in memory,
    # where its blocks are contiguous and stay in the cache.
    if points_first:
        order[:2] = order[:2][::-1]
    leading_count, trailing_count = (1, field_count) if points_first else (field_count, 1)
    steps = []
    for axis in order[::-1] if is_synthesis else order:
        steps.append((axis, leading_count * math.prod(shape[:axis]), math.prod(shape[axis + 1 :]) * trailing_count))
        shape[axis] = axes[axis].size if is_synthesis else axes[axis].function_count
    return steps


class PrunedTransform:
    """One real matrix product per axis, with the table of each of `bases`.

    An amplitude belongs to a product of one cosine or sine per axis. That takes half of the multiplications of complex
    exponentials.
    """

    def __init__(self, bases: list[AxisBasis], like: Tensor) -> None:
        tables = [basis.build_table() for basis in bases]
        self.amplitude_count = math.prod([table.shape[1] for table in tables])
        self.axes = tuple(basis.axis_sizes for basis in bases)
        self.analysis_matrices = [convert_table(table.T.copy(), like) for table in tables]
        self.synthesis_matrices = [convert_table(table, like) for table in tables]
        self._steps = {flags: list_steps(self.axes, 1, *flags) for flags in product([False, True], repeat=2)}

    def analyse(self, values: Tensor) -> Tensor:
        return self._apply_matrices(values, values.is_contiguous(), is_synthesis=False)

    def synthesise(self, amplitudes: Tensor, points_first: bool) -> Tensor:
        return self._apply_matrices(amplitudes, points_first, is_synthesis=True)

    def _apply_matrices(self, values: Tensor, points_first: bool, is_synthesis: bool) -> Tensor:
        """Apply one matrix along each axis of `values`, (flattened axes, fields)."""
        matrices = self.synthesis_matrices if is_synthesis else self.analysis_matrices
        field_count = values.shape[1]
        steps = self._steps[points_first, is_synthesis]
        values = values if points_first else values.T
        for axis, _, trailing_size in steps:
            pooled = is_synthesis and axis == steps[-1][0]
            trailing_size *= field_count if points_first else 1
            values = apply_matrix_along_axis(matrices[axis], values, trailing_size, pooled)
        return values.view(-1, field_count) if points_first else values.view(field_count, -1).T


class _FftTransform:
    """A real FFT of a grid of this `shape`. The amplitudes are the real and imaginary parts of its bins.

    `bin_indices` are the flat indices of those bins, or None for all bins.
    """

    def __init__(self, shape: tuple[int, ...], stored_shape: tuple[int, ...], bin_indices: Tensor | None) -> None:
        self.shape = shape
        self.stored_shape = stored_shape
        self.bin_indices = bin_indices
        self.axes = tuple(range(-len(shape), 0))
        self.amplitude_count = 2 * (math.prod(stored_shape) if bin_indices is None else len(bin_indices))

    def analyse(self, values: Tensor) -> Tensor:
        field_count = values.shape[1]
        spectrum = torch.fft.rfftn(values.T.reshape(field_count, *self.shape), dim=self.axes).reshape(field_count, -1)
        if self.bin_indices is not None:
            spectrum = spectrum.index_select(1, self.bin_indices)
        return torch.view_as_real(spectrum).reshape(field_count, -1).T

    def synthesise(self, amplitudes: Tensor, points_first: bool) -> Tensor:
        field_count = amplitudes.shape[1]
        amplitudes = amplitudes.T.contiguous().view(-1)  # the flat view resets the stride of an axis of length 1
        spectrum = torch.view_as_complex(amplitudes.view(field_count, -1, 2))
        if self.bin_indices is not None:
            zeros = spectrum.new_zeros(field_count, math.prod(self.stored_shape))
            spectrum = zeros.index_add_(1, self.bin_indices, spectrum)
        spectrum = spectrum.view(-1, *self.stored_shape)
        values: Tensor = torch.fft.irfftn(spectrum, s=self.shape, dim=self.axes, norm="forward")
        return values.reshape(field_count, -1).T


def _create_fft_transform(
    mode_bins: NDArray[np.int64], shape: tuple[int, ...], like: Tensor
) -> tuple[Transform, Terms, Terms]:
    """A real FFT stores half of the last axis: the bin of h, that of -h with the conjugate value, or both.

    A synthesis adds half of c at h and half of conj(c) at -h. The spectrum is then Hermitian, which cuFFT requires.
    """
    stored_shape = (*shape[:-1], shape[-1] // 2 + 1)
    bins = np.stack([mode_bins, -mode_bins % shape])
    is_stored = bins[..., -1] < stored_shape[-1]
    is_mirrored, mode_indices = is_stored.nonzero()
    flat_bins = np.ravel_multi_index(tuple(bins[is_stored].T), stored_shape)
    used_bins, used_bin_indices = np.unique(flat_bins, return_inverse=True)
    is_dense = 2 * len(used_bins) > math.prod(stored_shape)  # selecting the bins would then cost more than it saves
    real_indices = 2 * (flat_bins if is_dense else used_bin_indices)
    amplitude_indices = np.concatenate([real_indices, real_indices + 1])
    mode_indices = np.concatenate([mode_indices, mode_indices])
    weights = np.concatenate([np.ones(len(is_mirrored)), 1j * (1 - 2 * is_mirrored)])
    return (
        _FftTransform(shape, stored_shape, None if is_dense else convert_table(used_bins, like)),
        Terms(mode_indices, amplitude_indices, weights / is_stored.sum(axis=0)[mode_indices]),
        Terms(mode_indices, amplitude_indices, weights / 2),
    )


def synthesise_at(coefficients: Tensor, modes: Tensor, coordinates: Tensor) -> Tensor:
    """Return Re sum_h c[h] e_h at arbitrary `coordinates`, (points, d), by direct sums with float64 phases.

    `coefficients` has the shape (modes, 2, *fields), with the real and imaginary parts of c.
    """
    pairs = coefficients.reshape(2 * len(modes), -1)
    frequencies = modes.to(pairs.device, torch.float64).T
    chunks = coordinates.to(frequencies).split(max(1, MAX_MATRIX_ENTRIES // (2 * len(modes))))
    return torch.cat([_compute_conjugate_waves(chunk % 1 @ frequencies).to(pairs) @ pairs for chunk in chunks])


def _has_sine(wavenumbers: NDArray[Any], size: int) -> NDArray[np.bool]:
    """Return whether the sine with each of the `wavenumbers` is nonzero on `size` equispaced points."""
    return np.asarray(2 * wavenumbers % size != 0)


def _compute_conjugate_waves(turns: Tensor) -> Tensor:
    """Return exp(-2 pi i `turns`), (points, 2 x modes), with real and imaginary parts interleaved."""
    angles = 2 * math.pi * (turns - turns.round())
    return torch.stack([angles.cos(), -angles.sin()], dim=-1).flatten(-2)
