"""Faults injected into correct resampling, derivatives and power spectra."""

from .subject_mutant import SubjectMutant, create_mutants

_LIMIT = "(min(side, out_side) - 1) // 2"
_SHELLS = "np.rint(np.linalg.norm(modes, axis=0))"

MUTANTS = (
    *create_mutants(
        "utilities",
        "transforms",
        ("top_mode_lost", "an odd grid loses its highest mode", _LIMIT, "min(side, out_side) // 2 - 1", "resampling"),
        (
            "top_mode_wrapped",
            "the highest positive mode of an odd grid is treated as a negative one",
            "np.arange(-limit, limit + 1)",
            "np.arange(-limit - 1, limit)",
            "resampling",
        ),
        (
            "amplitude_scaled",
            "the amplitude changes with the number of points",
            'np.fft.ifftn(spectrum, norm="forward").real',
            "np.fft.ifftn(spectrum).real * x.size",
            "resampling",
        ),
        ("length_of_first_axis", "each axis has the first length", "axis] / side)", "0] / side)", "derivative"),
        ("endpoint_included", "the spacing is L/(N − 1)", "axis] / side)", "axis] / (side - 1))", "derivative"),
        (
            "sign_flipped",
            "odd derivatives have the wrong sign",
            "(1j * wavenumbers)",
            "(-1j * wavenumbers)",
            "derivative",
        ),
        (
            "half_spectrum_doubled",
            "the modes with the last frequency 0 are also counted twice",
            "== 0, 1, 2)",
            "== 0, 2, 2)",
            "spectrum",
        ),
        ("amplitudes_summed", "the magnitudes are not squared", '"forward")) ** 2', '"forward"))', "spectrum"),
        ("radius_of_one_axis", "the radius ignores all axes but the last", _SHELLS, "modes[-1]", "spectrum"),
        (
            "negative_rows_unwrapped",
            "the negative frequencies are treated as high positive ones",
            "map(build_frequencies, x.shape[:-1])",
            "map(np.arange, x.shape[:-1])",
            "spectrum",
        ),
    ),
    *create_mutants(
        "utilities",
        "transforms:Matrices",
        (
            "centre_between_bins",
            "the spectrum is centred at width / 2, which on an odd width is between two bins",
            "np.array(x.shape) // 2",
            "np.array(x.shape) / 2",
            "spectrum",
        ),
        (
            "single_wavenumbers",
            "the wavenumbers are rounded to float32",
            "(2j * np.pi * frequencies / lengths[axis])",
            "(2j * np.pi * frequencies / lengths[axis]).astype(np.complex64)",
            "derivative",
        ),
    ),
    *create_mutants(
        "utilities",
        "transforms:Pinned",
        (
            "nyquist_doubled",
            "upsampling copies the Nyquist mode to both of its bins",
            _LIMIT,
            "min(side, out_side) // 2",
            "resampling_conventions",
        ),
        (
            "nyquist_dropped",
            "every derivative drops the Nyquist mode",
            "* np.fft.rfft(lines)",
            "* np.fft.rfft(lines) * (2 * np.arange(side // 2 + 1) < side)",
            "derivative_conventions",
        ),
        ("radii_truncated", "the radii are rounded down", "np.rint(", "np.floor(", "spectrum_conventions"),
    ),
)

CONTROLS = (
    SubjectMutant(
        "control.fft_utilities", "the utilities by FFT in float32, with pinned conventions", "transforms:Pinned"
    ),
    SubjectMutant(
        "control.matrix_utilities", "the utilities by matrices, with other conventions", "transforms:Matrices"
    ),
)
