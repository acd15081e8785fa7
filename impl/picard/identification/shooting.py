"""Solves a candidate equation over windows of data, and linearises the residual in its parameters."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..basis import Basis
from ..duhamel import compute_phi_functions
from ..full_basis import TorusBasis, get_full_basis
from ..operators import Interval, Operator
from ..solver import integrate_in_basis
from ..trajectory import Trajectory
from .splines import Spline
from .windows import Windows

FOLD_COUNT = 8

MAX_CHUNK_VALUES = 2**20
"""The number of tangent values that are computed at once."""

_MIN_STEPS = 8
_MAX_STEPS = 256

Sources = Callable[[Tensor, Tensor], Tensor]
"""Maps states (n, *grid) and their times (n,) to derivatives (count, n, *grid) of the right-hand side."""


@dataclass(frozen=True)
class Equation:
    """u_t + sum_i rates[i] A_i u = reaction(u), where A_i is the part of the reference operator along axis i."""

    rates: tuple[float, ...]
    reaction: Spline


@dataclass(frozen=True)
class Shooting:
    """The least-squares problem of `windows`, whose points lie in the domain of `reference`.

    Attributes:
        reference: the operator with diffusion 1. An `Interval` has its own coefficients, and ignores the rate.
        has_differences: whether the Laplacian is that of second-order central differences, not the exact one.
    """

    reference: Operator
    windows: Windows
    has_differences: bool = False

    @cached_property
    def basis(self) -> Basis:
        return get_full_basis(self.reference, tuple(self.windows.inputs.shape[1:]), self.windows.inputs.device)

    @property
    def horizon(self) -> float:
        """The duration of the longest window."""
        return float(self.windows.t.max())

    @cached_property
    def change(self) -> float:
        """The mean square of the targets' difference from the initial states."""
        initial = self.basis.mask * self.basis.analyse(self.windows.inputs)
        constant = initial[:, None].expand(*self.windows.t.shape, *initial.shape[1:])
        return float((self.windows.targets - self._compute_observations(constant, self.windows)).square().mean())

    def count_steps(self, equation: Equation) -> int:
        """Return enough time steps for the reaction and for the decay of the initial states."""
        eigenvalues = self._compute_eigenvalues(equation).abs()
        energies = self.basis.analyse(self.windows.inputs).square().sum(0) * (eigenvalues > 0)
        decay_rate = float((eigenvalues * energies).sum() / energies.sum().clamp(min=1e-300))
        step_count = max(2 * equation.reaction.max_slope * self.horizon, min(decay_rate * self.horizon, 32))
        return min(max(_MIN_STEPS, math.ceil(step_count)), _MAX_STEPS)

    def compute_residuals(self, equation: Equation, steps: int) -> Tensor:
        """Return the targets minus the solution. They are infinite if the solution overflows."""
        residuals = self.windows.targets - self._predict_targets(self._solve_windows(equation, steps))
        return residuals.nan_to_num(math.inf, math.inf, math.inf)

    def compute_grams(self, equation: Equation, steps: int, sources: Sources | None = None) -> Tensor:
        """Return the Gram matrix of [source columns, rate columns, residual] for each fold of the windows.

        A column is the derivative of the observations in one parameter. By default `sources` are the B-splines. The
        result is (folds, columns, columns).
        """
        sources = sources or (lambda u, _: equation.reaction.compute_design(u))
        windows = self.windows
        solution = self._solve_windows(equation, steps)
        predictions = self._predict_targets(solution)
        states = solution.on_grid()
        columns = [self._differentiate_rate(equation, axis, steps, predictions) for axis in range(len(equation.rates))]
        last_columns = torch.stack([*columns, windows.targets - predictions], dim=1).flatten(2)
        window_values = sources(states[:1, 0], windows.start_times[:1]).numel() * windows.t.shape[1]
        indices = torch.arange(len(states), device="cpu")
        grams = []
        for chunk in indices.split(max(1, MAX_CHUNK_VALUES // window_values)):
            tangents = self._integrate_tangents(equation, states[chunk], windows.select_subset(chunk), sources)
            matrix = torch.cat([tangents.flatten(2).transpose(0, 1), last_columns[chunk]], dim=1)
            grams.append(matrix @ matrix.mT)
        # Windows of one trajectory share noise, so they stay in one fold where there are enough trajectories.
        groups = windows.trajectories.unique(return_inverse=True)[1]
        folds = (groups if int(groups.max()) >= 3 else indices) % FOLD_COUNT
        gram = torch.cat(grams)
        return gram.new_zeros(int(folds.max()) + 1, *gram.shape[1:]).index_add_(0, folds, gram)

    def compute_min_rate(self) -> float:
        """Return a rate at which diffusion has a negligible effect on any mode."""
        return 1e-5 / (self.horizon * float(self.basis.eigenvalues.abs().max()))

    def _differentiate_rate(self, equation: Equation, axis: int, steps: int, predictions: Tensor) -> Tensor:
        increment = 1e-3 * max(equation.rates[axis], 100 * self.compute_min_rate())
        rates = tuple(rate + increment * (index == axis) for index, rate in enumerate(equation.rates))
        solution = self._solve_windows(replace(equation, rates=rates), steps)
        return (self._predict_targets(solution) - predictions) / increment

    def _integrate_tangents(self, equation: Equation, states: Tensor, windows: Windows, sources: Sources) -> Tensor:
        """Return the observations of the solutions of w_t + A w = F'(u) w + source(u), w(0) = 0, for each source.

        `states` is (n, steps + 1, *grid), and the result (sources, *windows.targets.shape). The time stepping has low
        order. That slows the Gauss-Newton iteration slightly, but does not bias it, because the residual is exact.
        """
        basis = self.basis
        steps = states.shape[1] - 1
        step = self.horizon / steps
        z = step * self._compute_eigenvalues(equation)
        decay = torch.exp(-z)
        gain = basis.mask * step * compute_phi_functions(z, 1)[0]
        midpoints = (states[:, :-1] + states[:, 1:]) / 2
        slopes = equation.reaction.compute_slopes(midpoints)
        growth = compute_phi_functions(-step * slopes, 1)[0]
        positions = (windows.t / step).view(*windows.t.shape, *[1] * z.ndim)
        tangent = z.new_zeros(*sources(states[:, 0], windows.start_times).shape[:2], *z.shape)
        interpolated = z.new_zeros(*tangent.shape[:2], windows.t.shape[1], *z.shape)
        for index in range(steps):
            forcing = sources(midpoints[:, index], windows.start_times + (index + 0.5) * step)
            forcing.addcmul_(slopes[:, index], basis.synthesise(tangent))
            tangent = basis.analyse(forcing.mul_(growth[:, index])).mul_(gain).addcmul_(decay, tangent)
            weights = (1 - (positions - index - 1).abs()).clamp(min=0)
            for time_index in weights.flatten(2).any(2).any(0).nonzero()[:, 0].tolist():
                interpolated[:, :, time_index].addcmul_(weights[:, time_index], tangent)
        return self._compute_observations(interpolated, windows)

    @cached_property
    def _axis_eigenvalues(self) -> Tensor:
        """The eigenvalues of each A_i of a torus or a box, as (*modes, d)."""
        if isinstance(self.basis, TorusBasis):
            frequencies = self.basis.wavevectors.abs().repeat_interleave(2, -2)
        else:
            axis_frequencies = [axis.eigenvalues.sqrt() for axis in self.basis.axes]
            frequencies = torch.stack(torch.meshgrid(axis_frequencies, indexing="ij"), -1)
        if self.has_differences:
            spacings = frequencies.new_tensor(self.reference.lengths) / frequencies.new_tensor(self.basis.grid)
            frequencies = 2 * torch.sin(frequencies * spacings / 2) / spacings
        return frequencies**self.reference.order

    def _compute_eigenvalues(self, equation: Equation) -> Tensor:
        if isinstance(self.reference, Interval):
            return self.basis.eigenvalues
        return self._axis_eigenvalues @ self.windows.t.new_tensor(equation.rates)

    def _solve_windows(self, equation: Equation, steps: int) -> Trajectory:
        basis = copy(self.basis)
        basis.eigenvalues = self._compute_eigenvalues(equation)
        return integrate_in_basis(basis, equation.reaction, self.windows.inputs, self.horizon, steps)

    def _predict_targets(self, solution: Trajectory) -> Tensor:
        # Between the time nodes, the coefficients contain the forcing of the Nyquist modes, which the mask removes.
        return self._compute_observations(self.basis.mask * solution.compute_coefficients(self.windows.t), self.windows)

    def _compute_observations(self, coefficients: Tensor, windows: Windows) -> Tensor:
        """Map coefficients (..., n, times, *modes) to (..., *windows.targets.shape)."""
        if windows.x is None:
            return self.basis.synthesise(coefficients)
        return (self.basis.evaluate_functions(windows.x) * coefficients).flatten(-self.reference.dim).sum(-1)
