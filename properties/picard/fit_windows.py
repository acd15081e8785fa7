"""The windows to which an equation is fitted, and the removal of noise from their initial states."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import inf

import numpy as np

from fnocheck.reference.picard.fitting import denoise_fields

from ..engine.claim import claim
from ..engine.measurements import Equality, Inequality, compare_output, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_noise
from .spline_fit import SOURCE


@dataclass(frozen=True)
class FitWindowCase:
    """Each of `windows` has the time indices of an expected window, starting with that of its initial state."""

    times: tuple[float, ...]
    duration: float
    windows: tuple[tuple[int, ...], ...]


@claim(
    id="picard.fit_windows",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="Trajectories are cut into windows of at most the given duration, or of one time step, which start every "
    "third of a window and observe up to 8 evenly spaced snapshots. A step above 1.5 times both the duration and the "
    "median step is skipped.",
    hypotheses="Each value of u is its own index, and there are few enough windows that all are selected.",
    needs=("cut_fit_windows",),
    pinned=(
        FitWindowCase(tuple(range(14)), 6, tuple(tuple(range(start, start + 7)) for start in (0, 2, 4, 6, 7))),
        FitWindowCase(tuple(range(12)), 10, ((0, 1, 2, 4, 5, 6, 7, 9, 10), (1, 2, 3, 5, 6, 7, 8, 10, 11))),
        FitWindowCase((0, 1, 2, 3.5, 5.125, 6.125), 0.5, ((0, 1), (1, 2), (2, 3), (4, 5))),
        FitWindowCase((3, 3.5, 4, 4.5, 5), 1 - 5e-7, ((0, 1, 2), (1, 2, 3), (2, 3, 4))),
        FitWindowCase((3, 3.5, 4, 4.5), 1 - 2e-6, ((0, 1), (1, 2), (2, 3))),
    ),
    precision="float64",
)
def check_fit_windows(subject: BuiltInSubject, case: FitWindowCase) -> Iterator[Inequality | Equality]:
    t = np.array(case.times, float)
    u = np.arange(2 * len(t) * 3, dtype=float).reshape(2, len(t), 3)
    inputs, times, targets, trajectories, start_times = subject.cut_fit_windows(t, u, case.duration, 1, False)
    values = np.concatenate([inputs[:, None], targets], axis=1)
    time_indices = values[..., 0].astype(int) // 3 % len(t)
    actual = sorted(zip(trajectories.tolist(), map(tuple, time_indices.tolist()), strict=True))
    yield Equality("the windows", actual, sorted(product(range(len(u)), case.windows)))
    yield compare_output("the values", values, u[trajectories[:, None], time_indices], 0)
    yield compare_output("the start times", start_times, t[time_indices[:, 0]], 0)
    yield compare_output("the times", times, t[time_indices[:, 1:]] - t[time_indices[:, :1]], 0)


@dataclass(frozen=True)
class WindowSelectionCase:
    """`window_count` of 48 trajectories of one time step are selected, from snapshots or from queries."""

    window_count: int
    as_queries: bool = False


@claim(
    id="picard.window_selection",
    family=Family.GENERALIZATION,
    kind="identity",
    source=SOURCE,
    statement="The selected windows have about the requested number of values, and are at least 12. A twelfth of them "
    "have the largest values, and a twelfth the smallest. Of snapshots, the others are drawn by their squared change.",
    hypotheses="Trajectory i has values near i. Exactly as many of them change noticeably as have to be drawn.",
    needs=("cut_fit_windows",),
    pinned=(WindowSelectionCase(5), WindowSelectionCase(36), WindowSelectionCase(24, as_queries=True)),
    precision="float64",
)
def check_window_selection(subject: BuiltInSubject, case: WindowSelectionCase) -> Iterator[Equality]:
    count = max(12, case.window_count)
    extremes = {*range(count // 12), *range(48 - count // 12, 48)}
    changing = range(7, 7 + count - len(extremes))
    u = np.arange(48.0)[:, None, None] + np.array([[0, 0, 0], [2**-30, 0, 0]])
    u[changing, 1] += [0.25, -0.25, 0]
    value_count = case.window_count * 8 * u.shape[2]
    inputs, *_, trajectories, _ = subject.cut_fit_windows(np.arange(2.0), u, 1, value_count, case.as_queries)
    yield Equality("the trajectories of the inputs", inputs[:, 0].tolist(), trajectories.tolist())
    yield Equality("the number of distinct windows", (len(inputs), len(set(trajectories))), (count, count))
    required = extremes if case.as_queries else extremes.union(changing)
    yield Equality("the missing windows", required.difference(trajectories), set())


@dataclass(frozen=True)
class NoiseFilterCase:
    """Fields with a decaying spectrum plus noise of variance 1/300, which the filter limits to `max_variance`."""

    shape: tuple[int, int]
    max_variance: float | None = None


@claim(
    id="picard.noise_filter",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="The noise variance of a field is its mean power in the top quarter of the modes. The estimate of the "
    "fields is their Wiener filter on the modes above the noise, followed by Tweedie's formula.",
    hypotheses="The spectrum falls to the noise level gradually, so that modes lie on both sides of the threshold.",
    needs=("filter_noise",),
    pinned=(NoiseFilterCase((12, 31)), NoiseFilterCase((5, 13), 1 / 1000)),
    precision="float64",
)
def check_noise_filter(subject: BuiltInSubject, case: NoiseFilterCase) -> Iterator[Inequality]:
    spectrum = np.fft.rfft(create_noise(case.shape, 0))
    signal = np.fft.irfft(spectrum * np.geomspace(1, 1 / 64, spectrum.shape[1]), case.shape[1])
    fields = signal + 0.1 * create_noise(case.shape, 1)
    expected = denoise_fields(fields, case.max_variance or inf)
    actual = subject.filter_noise(fields, case.max_variance or inf)
    for name, actual_array, array in zip(("the variances", "the estimate"), actual, expected, strict=True):
        yield compare_output(name, actual_array, array, 1e-12 * sup(array))
