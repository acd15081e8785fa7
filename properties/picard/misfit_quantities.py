"""The quantities from which the rejection of a fit is decided: the candidate terms, and the noise of the residuals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fnocheck.reference.picard.fitting import denoise_fields, evaluate_spline

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_noise
from .spline_fit import SOURCE


@dataclass(frozen=True)
class SourcesCase:
    """Noise on `grid`, for a spline on `limits`."""

    limits: tuple[float, float]
    grid: tuple[int, ...] = (7,)
    is_periodic: bool = True


def _compute_axis_terms(u: Array, axis: int) -> list[Array]:
    """Return the seven local terms along `axis`, from the Fourier symbols of the central differences."""
    angles = 2 * np.pi * np.fft.fftfreq(u.shape[axis])
    first = 1j * np.sin(angles)
    second = -4 * np.sin(angles / 2) ** 2
    spectrum = np.fft.fft(u.swapaxes(axis, -1))
    symbols = (first, second, first * second, second**2)
    u_x, u_xx, u_xxx, u_xxxx = (np.fft.ifft(symbol * spectrum).real.swapaxes(axis, -1) for symbol in symbols)
    return [u_x, u * u_x, u_x**2, u * u_xx + u_x**2, u**2 * u_xx + 2 * u * u_x**2, u_xxx, u_xxxx]


@claim(
    id="picard.misfit_sources",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="The candidate terms follow the B-splines: (t − t̄)(u − c), mean(u) − c and, on a torus, seven terms of "
    "central differences for each axis. t̄ is the mean midpoint of the windows. c is 0 if the spline's range contains "
    "0, and otherwise the centre of that range.",
    hypotheses="The differences are per grid spacing. The oracle takes them from their Fourier symbols.",
    needs=("compute_misfit_sources",),
    pinned=(
        SourcesCase((-0.5, 0.75), grid=(5, 6)),
        SourcesCase((0, 0.75), is_periodic=False),
        SourcesCase((-0.75, 0)),
        SourcesCase((0.25, 0.875)),
        SourcesCase((-0.875, -0.25)),
    ),
    precision="float64",
)
def check_misfit_sources(subject: BuiltInSubject, case: SourcesCase) -> Iterator[Inequality]:
    u = create_noise((3, *case.grid), 0)
    times, start_times = create_noise((2, 3), 1)
    horizon = 0.75
    low, high = case.limits
    centre = np.mean(case.limits) if low * high > 0 else 0
    axes = tuple(range(1, u.ndim))
    expected = [evaluate_spline(case.limits, row, np.clip(u, low, high)) for row in np.eye(5)]
    expected.append(np.expand_dims(times - np.mean(start_times + horizon / 2), axes) * (u - centre))
    expected.append(np.broadcast_to(u.mean(axes, keepdims=True) - centre, u.shape))
    if case.is_periodic:
        expected += [term for axis in axes for term in _compute_axis_terms(u, axis)]
    operator = ("Torus", {"dim": len(case.grid)}) if case.is_periodic else ("Rectangle", {})
    windows = {"inputs": u, "t": times, "start_times": start_times}
    actual = subject.compute_misfit_sources(operator, (case.limits, np.zeros(5)), windows, horizon)
    yield compare_output("the sources", actual, np.array(expected), 1e-12)


@dataclass(frozen=True)
class ResidualNoiseCase:
    """Two windows whose residuals are noise that is constant in space, and on the grid also white noise.

    Attributes:
        amplitude: that of the noise that is constant in space. Its sign alternates in time.
        has_points: whether each time is observed at one point, and not on the grid.
    """

    time_count: int
    amplitude: float
    has_points: bool = False
    point_count: int = 9


@claim(
    id="picard.misfit_noise",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="The noise variance is the larger of the fields' white noise and a bound from the residuals: on a grid, "
    "1/6 of the mean square of their second differences in time, and at points, half of their mean square up to the "
    "lower quartile of the times. It is multiplied by 1 plus the mean squared response to a shift of the inputs.",
    hypotheses="A stub predicts the sum of the squares of the initial state. The shift is 10⁻⁴ of the range of F.",
    needs=("estimate_residual_noise",),
    pinned=(
        *(ResidualNoiseCase(time_count, 8) for time_count in (2, 3, 5)),
        ResidualNoiseCase(4, 0),
        ResidualNoiseCase(4, 8, point_count=1),
        ResidualNoiseCase(7, 8, has_points=True),
        ResidualNoiseCase(7, 0.125, has_points=True),
    ),
    precision="float64",
)
def check_misfit_noise(subject: BuiltInSubject, case: ResidualNoiseCase) -> Iterator[Inequality]:
    inputs = create_noise((2, case.point_count), 0)
    times = np.abs(create_noise((2, case.time_count), 1))
    residuals = case.amplitude * np.abs(create_noise(times.shape, 2)) * (-1) ** np.arange(case.time_count)
    predictions = np.square(inputs).sum(axis=1, keepdims=True)
    windows = {"inputs": inputs, "t": times}
    if case.has_points:
        windows |= {"targets": predictions + residuals, "x": times[..., None]}
        fields = inputs
        bound = np.square(residuals.flat[times.argsort(axis=None)[: times.size // 4 + 1]]).mean() / 2
    else:
        residuals = residuals[..., None] + create_noise((*times.shape, case.point_count), 3)
        windows["targets"] = predictions[..., None] + residuals
        fields = windows["targets"].reshape(-1, case.point_count)
        differences = residuals[:, 2:] - 2 * residuals[:, 1:-1] + residuals[:, :-2]
        bound = np.square(differences).mean() / 6 if differences.size else np.float64(0)
    limits = (-0.75, 2.5)
    responses = (2 * inputs + 1e-4 * np.ptp(limits)).sum(axis=1)
    white_variances, _ = denoise_fields(fields, max_variance=1e-6)
    expected = max(white_variances.mean(), bound) * (1 + np.square(responses).mean())
    yield Inequality("the noise", abs(subject.estimate_residual_noise(windows, limits) - expected), 1e-9 * expected)
