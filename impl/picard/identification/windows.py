"""The segments of trajectories to which an equation is fitted, and the estimation and removal of their noise."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..basis import Basis
from ..operators import Operator
from ..samples import Samples
from ..snapshots import Snapshots

MAX_TIMES = 8
"""The number of snapshots that a window observes after its initial state."""

MIN_WINDOWS = 12

_BINS_PER_DEVIATION = 4

_MAX_BINS = 2**17
"""The limit on the histogram of the values. Noise that needs more is below 2^-15 of their range, and is ignored."""

_EXTREME_FRACTION = 1 / 12
"""This fraction of the selected windows has the largest values, and an equal fraction has the smallest."""


@dataclass(frozen=True)
class Windows:
    """Initial states, each with later observations of its solution.

    Attributes:
        inputs: the initial states, (n, *grid).
        t: the times since the initial state, (n, times).
        targets: the entire grid at each time, (n, times, *grid), or the values at `x`, (n, times).
        trajectories: the index of each window's trajectory, (n,).
        start_times: the time of each initial state, (n,).
        x: one point for each time, (n, times, d), or None for the entire grid.
    """

    inputs: Tensor
    t: Tensor
    targets: Tensor
    trajectories: Tensor
    start_times: Tensor
    x: Tensor | None = None

    def select_subset(self, indices: Tensor) -> "Windows":
        return Windows(**{name: value[indices] for name, value in vars(self).items() if value is not None})


def cut_windows(data: Snapshots | Samples, duration: float, value_count: int, generator: torch.Generator) -> Windows:
    """Return float64 windows of at most `duration`, or of one time step, with about `value_count` values in all.

    `Samples` retain their query times. A window of `Snapshots` is drawn with a probability proportional to its squared
    change, because states near an equilibrium carry little information about F.
    """
    data = replace(data, **{name: values.double() for name, values in vars(data).items()})
    if isinstance(data, Samples):
        trajectories = torch.arange(len(data), device="cpu")
        windows = Windows(data.inputs, data.t, data.targets, trajectories, data.t.new_zeros(len(data)), data.x)
        values = torch.cat([data.inputs.flatten(1), data.targets], dim=1)
        weights = torch.ones_like(data.t[:, 0])
        window_count = _count_windows(value_count, data.t.shape[1], data.inputs[0].numel())
        return windows.select_subset(_choose_windows(values, weights, window_count, generator))
    t, u = data.t, data.u
    starts, ends, time_indices = _list_windows(t, duration)
    fields = u.flatten(2)
    ranges = torch.stack([fields.amin(2), fields.amax(2)], dim=2)
    values = torch.cat([ranges[:, starts], ranges[:, ends]], dim=2).flatten(0, 1)
    changes = (fields[:, ends] - fields[:, starts]).square().sum(2).flatten()
    window_count = _count_windows(value_count, time_indices.shape[1], fields.shape[2])
    selected = _choose_windows(values, changes, window_count, generator)
    trajectories = selected // len(starts)
    window_indices = selected % len(starts)
    starts = starts[window_indices]
    time_indices = time_indices[window_indices]
    targets = u[trajectories[:, None], time_indices]
    return Windows(u[trajectories, starts], t[time_indices] - t[starts, None], targets, trajectories, t[starts])


def _list_windows(t: Tensor, duration: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the time indices of the candidate windows: the first and last, (windows,), and those observed in each.

    Adjacent windows overlap by about two thirds. No window starts with an unusually long time step.
    """
    ends = torch.searchsorted(t, t + duration * (1 + 1e-6), right=True) - 1
    last_start = int((ends == len(t) - 1).nonzero()[0])
    time_steps = t.diff()[: last_start + 1]
    starts = (time_steps <= 1.5 * max(duration, float(time_steps.median()))).nonzero()[:, 0]
    ends = torch.maximum(ends[starts], starts + 1)
    max_step_count = int((ends - starts).max())
    is_used = torch.arange(len(starts), device="cpu") % max(1, max_step_count // 3) == 0
    is_used[-1] = True
    starts = starts[is_used]
    ends = ends[is_used]
    fractions = torch.linspace(0, 1, min(MAX_TIMES, max_step_count), dtype=torch.float64, device="cpu")
    time_indices = starts[:, None] + 1 + ((ends - starts - 1)[:, None] * fractions).round().long()
    return starts, ends, time_indices


def _count_windows(value_count: int, time_count: int, point_count: int) -> int:
    return max(MIN_WINDOWS, value_count // (max(time_count, MAX_TIMES) * point_count))


def _choose_windows(values: Tensor, weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return `count` indices: those of the rows with the extreme `values`, and others drawn by their `weights`."""
    keys = torch.empty_like(weights).exponential_(generator=generator) / weights
    for sign in (1, -1):
        keys[(sign * values).amax(1).argsort(descending=True, stable=True)[: round(count * _EXTREME_FRACTION)]] = 0
    return keys.argsort(stable=True)[:count]


def estimate_noise(operator: Operator, fields: Tensor) -> Tensor:
    """Return the variance of white noise in each of `fields`, (n, *grid): the power in the top quarter of the modes.

    It is an upper bound where the grid does not resolve the signal.
    """
    basis = Basis(operator, fields.shape[1:])
    eigenvalues = basis.base_eigenvalues[basis.mean_squares > 0]
    threshold = eigenvalues.sort().values[3 * len(eigenvalues) // 4]
    is_high = (basis.base_eigenvalues >= threshold) & (basis.mean_squares > 0)
    return _compute_power(basis, basis.analyse(fields))[:, is_high].mean(1)


def denoise_fields(operator: Operator, fields: Tensor, max_variance: float) -> Tensor:
    """Return the Wiener estimate of `fields`, (n, *grid), for white noise with a variance of at most `max_variance`.

    Least squares from noisy initial states overestimates the diffusion, which would damp their noise. From the
    conditional mean of the states it is unbiased.
    """
    basis = Basis(operator, fields.shape[1:])
    coefficients = basis.analyse(fields)
    variance = min(float(estimate_noise(operator, fields).mean()), max_variance)
    power = _compute_power(basis, coefficients).mean(0)
    has_signal = power > variance * (1 + 3 * math.sqrt(2 / len(fields)))  # three standard errors above pure noise
    gains = torch.where(has_signal, 1 - variance / power, 0)
    remaining_variance = variance * float(gains.square().sum()) / math.prod(basis.grid)
    return _compute_posterior_mean(basis.synthesise(coefficients * gains), math.sqrt(remaining_variance))


def _compute_posterior_mean(values: Tensor, deviation: float) -> Tensor:
    """Return the conditional mean of each entry under the distribution of all entries, by Tweedie's formula.

    Where u is at an unstable root of F, the equation amplifies any noise that the linear filter leaves, and least
    squares would distort F to stabilise that root. The density is a kernel estimate with the bandwidth `deviation`.
    """
    low = values.min()
    width = deviation / _BINS_PER_DEVIATION
    if not float(values.max() - low) < _MAX_BINS * width:
        return values
    indices = ((values - low) / width).round().long()
    offsets = torch.arange(-4 * _BINS_PER_DEVIATION, 4 * _BINS_PER_DEVIATION + 1, dtype=values.dtype, device="cpu")
    counts = torch.nn.functional.pad(indices.flatten().bincount().to(values), (len(offsets) // 2,) * 2)
    kernel = torch.exp(-((offsets / _BINS_PER_DEVIATION) ** 2) / 2)
    neighbours = counts.unfold(0, len(offsets), 1)
    shifts = width * (neighbours @ (kernel * offsets)) / (neighbours @ kernel)
    return values + 2 * shifts[indices]  # the kernel doubles the variance


def _compute_power(basis: Basis, coefficients: Tensor) -> Tensor:
    """Return the squares of `coefficients`, scaled so that white noise has its variance in each mode."""
    return coefficients.square() * basis.mean_squares * math.prod(basis.grid)
