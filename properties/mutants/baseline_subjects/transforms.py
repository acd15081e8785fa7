"""The spectral utilities in two styles: with real FFTs and truncation, and with one matrix for each axis."""

from collections.abc import Mapping

import numpy as np

from fnocheck.core.arrays import Array, Shape


def build_frequencies(side: int) -> Array:
    return np.fft.ifftshift(np.arange(side) - side // 2)


class Subject:
    """Drops the Nyquist modes on resampling, and sums the power in shells of rounded radius."""

    dtype = "float32"
    conventions: Mapping[str, object] | None = None

    def spectral_resample(self, x: Array, out_shape: Shape) -> Array:
        limits = [(min(side, out_side) - 1) // 2 for side, out_side in zip(x.shape, out_shape, strict=True)]
        bins = np.ix_(*(np.arange(-limit, limit + 1) for limit in limits))
        spectrum = np.zeros(out_shape, np.result_type(x, np.complex64))
        spectrum[bins] = np.fft.fftn(x, norm="forward")[bins]
        return np.fft.ifftn(spectrum, norm="forward").real

    def spectral_derivative(self, x: Array, axis: int, order: int, lengths: tuple[float, ...]) -> Array:
        lines = np.moveaxis(x, axis, -1)
        side = lines.shape[-1]
        wavenumbers = 2 * np.pi * np.fft.rfftfreq(side, lengths[axis] / side)
        return np.moveaxis(np.fft.irfft((1j * wavenumbers) ** order * np.fft.rfft(lines), side), -1, axis)

    def power_spectrum(self, x: Array) -> Array:
        frequencies = [*map(build_frequencies, x.shape[:-1]), np.arange(x.shape[-1] // 2 + 1)]
        modes = np.stack(np.meshgrid(*frequencies, indexing="ij"))
        multiplicities = np.where(2 * modes[-1] % x.shape[-1] == 0, 1, 2)
        power = multiplicities * np.abs(np.fft.rfftn(x, norm="forward")) ** 2
        return np.bincount(np.rint(np.linalg.norm(modes, axis=0)).astype(int).ravel(), power.ravel())


class Pinned(Subject):
    def __init__(self) -> None:
        self.conventions = {
            "resampling_nyquist": "dropped",
            "resampling_beyond_output_grid": "dropped",
            "derivative_nyquist": "kept",
            "spectrum_first_shell": 0,
            "spectrum_binning": "round",
            "spectrum_normalisation": "mean square",
        }


class Matrices:
    """Samples the interpolant at cell centres, and averages a centred spectrum in shells of equal width."""

    dtype = "float64"
    node_offset = 0.5

    def spectral_resample(self, x: Array, out_shape: Shape) -> Array:
        for side, out_side in zip(x.shape, out_shape, strict=True):
            distances = np.subtract.outer((np.arange(side) + 0.5) / side, (np.arange(out_side) + 0.5) / out_side)
            kernel = np.cos(2 * np.pi * np.multiply.outer(distances, build_frequencies(side))).mean(axis=-1)
            x = np.tensordot(x, kernel, (0, 0))
        return x

    def spectral_derivative(self, x: Array, axis: int, order: int, lengths: tuple[float, ...]) -> Array:
        count = x.shape[axis]
        frequencies = np.arange(-((count - 1) // 2), (count + 1) // 2)
        waves = np.exp(2j * np.pi * np.outer(np.arange(count), frequencies) / count)
        matrix = ((waves * (2j * np.pi * frequencies / lengths[axis]) ** order) @ waves.conj().T).real / count
        return np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)

    def power_spectrum(self, x: Array) -> Array:
        power = np.abs(np.fft.fftshift(np.fft.fftn(x))) ** 2
        radii = np.linalg.norm(np.moveaxis(np.indices(x.shape), 0, -1) - np.array(x.shape) // 2, axis=-1)
        totals, edges = np.histogram(radii, max(x.shape), weights=power)
        counts, _ = np.histogram(radii, edges)
        return np.asarray(np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0))
