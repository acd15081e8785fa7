"""An adaptive solver whose result is a polynomial in space and time on each slab: Radau collocation of Fourier modes.

No bound depends on this module. It only determines how small the residual is, and so how wide the interval.
"""

import bisect
import math
from collections.abc import Sequence

import numpy as np
import scipy
import torch
from numpy.polynomial import chebyshev, legendre
from torch import Tensor

from ..caching import cache_tensors
from . import polynomials, series
from .heat_equation import HeatEquation, Residual, SampleError, Slab, WorkLimitError
from .polynomials import UNIT_ROUNDOFF, compute_magnitudes

MAX_VALUE_COUNT = 2**30
"""The limit on the grid values that one solve and its validation compute for one sample."""

CALL_VALUE_COUNT = 2**14
"""The number of grid values that take as long as the fixed cost of one sweep or one product."""

MAX_ORDER = 13
MAX_SWEEP_COUNT = 24
MAX_REJECTION_COUNT = 48

_SAMPLE_ATTRIBUTES = ("state", "tolerances", "log_growths", "forcing", "ranges", "slopes", "initial_scales")


class SlabSolver:
    """Proposes one slab at a time, and adapts its length and its degrees to the residual.

    Parameters:
        equation: the equation.
        initial: the initial data, a batch of polynomials.
        times: the increasing times at which the error matters, counted from the initial time.
        tolerances: (batch,), the error that all slabs together may add, before any amplification.
        power: 1 to measure errors by the sum of the coefficients' magnitudes, or 2 for the L2 norm.
    """

    def __init__(
        self, equation: HeatEquation, initial: Tensor, times: Sequence[float], tolerances: Tensor, power: int
    ) -> None:
        self.equation = equation
        self.times = times
        self.horizon = math.nextafter(times[-1], math.inf)
        self.power = power
        self.time = 0.0
        self.state = initial
        self.tolerances = tolerances
        self.log_growths = torch.zeros_like(tolerances)
        self.value_count = self.rejection_count = 0

        grid = polynomials.choose_grid(initial.shape[1:])
        self._estimate_slopes(series.evaluate_in_space(initial[None], grid)[0])
        self.initial_scales = torch.stack([self.magnitudes, self.lipschitz + 1 / self.horizon], 1)
        self.step = min(self.horizon, 4 / max(float(self.lipschitz.max()), 1e-300))
        sizes = self.magnitudes + self.step * equation.reaction(self.ranges).nan_to_num(0, 0, 0).abs().amax(1)
        digit_count = float((sizes / tolerances).max().clamp(1, 1e16).log10())
        self.order = min(max(3, round(digit_count) + 1), 10)
        self.forcing = torch.zeros_like(self._expand(tolerances))
        degrees = self._choose_degrees(self.step, self._compute_budgets(self.step))
        max_eigenvalue = sum(rate * degree**2 for rate, degree in zip(equation.rates, degrees, strict=True))
        if len(degrees) == 1:  # memory is no concern, and a higher order can save slabs
            self._raise_order(degrees)
        self.step = min(self.step, 2 * self.order / max(max_eigenvalue, 1e-300))
        grid = polynomials.choose_grid([4 * degree + 1 for degree in degrees])
        values = equation.reaction(series.evaluate_in_space(polynomials.resize_degrees(initial, degrees)[None], grid))
        forcing = series.analyse_in_space(values.nan_to_num(0, 0, 0), [2 * degree for degree in degrees])
        self.forcing = compute_magnitudes(forcing[0])

    @property
    def magnitudes(self) -> Tensor:
        """The largest |v| of each sample at the current time, from `ranges`, (batch, 2)."""
        return self.ranges.abs().amax(1)

    @property
    def lipschitz(self) -> Tensor:
        """The largest |F'| of each sample at the current time, from the least and greatest `slopes`, (batch, 2)."""
        return self.slopes.abs().amax(1)

    @property
    def next_time(self) -> float:
        """The first of `times` after the current time, or else the last."""
        return self.times[min(bisect.bisect_right(self.times, self.time), len(self.times) - 1)]

    def keep_samples(self, mask: Tensor) -> None:
        """Continue with only the samples that `mask` selects."""
        for name in _SAMPLE_ATTRIBUTES:
            setattr(self, name, getattr(self, name)[mask])
        self.rejection_count = 0
        self.step = max(self.step, 1e-6 * self.time)

    def propose_slab(self) -> Slab:
        """Return a slab from the current time whose estimated error in time is within its budget."""
        while True:
            if self.value_count > MAX_VALUE_COUNT:
                raise WorkLimitError(f"the solve needs more than {MAX_VALUE_COUNT} grid values in total")
            step = min(self.step, 2 / max(float(self.slopes[:, 1].max()), 1e-300))
            end = self.horizon if self.time + 1.1 * step >= self.horizon else self.time + step
            length = end - self.time
            budgets = self._compute_budgets(length)
            coefficients, ratios = self._solve_collocation(length, self._choose_degrees(length, budgets), budgets)
            factor = 0.8 * max(float(ratios.max()), 1e-30) ** (-1 / (self.order + 1))
            if coefficients is not None:
                self.step = length * min(factor, 3 if self.rejection_count == 0 else 1)
                return Slab(self.time, end, coefficients, budgets)
            self._reject_step(ratios > 1, length * min(max(factor, 0.25), 0.6))

    def accept_slab(self, slab: Slab, residual: Residual) -> bool:
        """Advance to the end of `slab` and return True, unless its complete residual exceeds its budget."""
        self.forcing = residual.forcing
        self.value_count += residual.product_count * (2 * self.order * residual.forcing[0].numel() + CALL_VALUE_COUNT)
        weights = self._compute_weights(polynomials.get_degrees(residual.modes), slab.length, slab.budgets)
        is_inaccurate = self._measure(self._remove_noise(residual.modes) * weights) * slab.length > 4 * slab.budgets
        if is_inaccurate.any():
            degrees = self._choose_degrees(slab.length, slab.budgets)
            needs_modes = any(new > old for new, old in zip(degrees, series.get_degrees(slab.series), strict=True))
            self._reject_step(is_inaccurate, slab.length * (0.9 if needs_modes else 0.5))
            return False
        self.time = slab.end
        self.state = slab.series.sum(0)
        self.rejection_count = 0
        self.log_growths = (self.log_growths + 0.8 * slab.length * self.slopes[:, 1]).clamp(0, 100)
        previous_ranges = self.ranges
        self._estimate_slopes(self._end_values)
        self.speeds = (self.ranges - previous_ranges) / slab.length
        return True

    def _raise_order(self, degrees: Sequence[int]) -> None:
        """Raise the order, up to `MAX_ORDER`, until one slab is expected to resolve the decay of the initial data."""
        magnitudes = compute_magnitudes(polynomials.resize_degrees(self.state, degrees))
        ratios = (magnitudes / self._expand(self._compute_budgets(self.step))).amax(0).cpu().numpy()
        exponents = self.step * self.equation.compute_eigenvalues(degrees, torch.device("cpu")).numpy()
        # The Chebyshev coefficient n of exp(-z t) on [0, 1] has the magnitude 2 ive(n, z / 2).
        while self.order < MAX_ORDER:
            defects = 8 * self.order**2 * scipy.special.ive(self.order + 1, exponents / 2) / np.maximum(1, exponents)
            if np.linalg.norm(ratios * defects, self.power) <= 1:
                break
            self.order += 1

    def _reject_step(self, mask: Tensor, step: float) -> None:
        self.step = step
        self.rejection_count += 1
        if self.rejection_count > MAX_REJECTION_COUNT or step < 1e-12 * self.time:
            raise SampleError(mask, f"the time step fell to {step:.1e}")

    def _estimate_slopes(self, values: Tensor) -> None:
        """Estimate the range of F' between the extremes of `values`, (batch, *grid), by central differences."""
        self.ranges = torch.stack(values.flatten(1).aminmax(dim=1), 1)
        fractions = torch.linspace(0, 1, 33, dtype=torch.float64, device=values.device)
        points = torch.lerp(self.ranges[:, :1], self.ranges[:, 1:], fractions)
        spacings = 1e-6 * self.magnitudes[:, None].clamp(min=1e-100)
        differences = self.equation.reaction(points + spacings) - self.equation.reaction(points - spacings)
        self.slopes = torch.stack((differences / (2 * spacings)).nan_to_num(0, 0, 0).aminmax(dim=1), 1)

    def _expand(self, values: Tensor) -> Tensor:
        return values.view(-1, *[1] * len(self.equation.rates))

    def _measure(self, magnitudes: Tensor) -> Tensor:
        norms: Tensor = torch.linalg.vector_norm(magnitudes.flatten(1), self.power, dim=1)
        return norms

    def _remove_noise(self, magnitudes: Tensor) -> Tensor:
        """Return the magnitudes of a forcing's modes without their rounding errors, which no refinement reduces."""
        sizes = self.forcing.flatten(1).amax(1) + self.lipschitz * self.magnitudes
        return (magnitudes - 16 * UNIT_ROUNDOFF * self._expand(sizes)).clamp_(min=0)

    def _compute_budgets(self, length: float) -> Tensor:
        """Return each slab's part of the tolerance. It grows with the factor that has amplified the earlier errors."""
        budgets = self.tolerances * self.log_growths.exp() * max(length / self.horizon, 1 / 16)
        sizes = self._measure(compute_magnitudes(self.state)) * (1 + length * self.lipschitz)
        return torch.maximum(budgets, 64 * UNIT_ROUNDOFF * (sizes + length * self._measure(self.forcing)))

    def _compute_weights(self, degrees: Sequence[int], length: float, budgets: Tensor) -> Tensor:
        """Return the effect on the error bound of a unit impulse in each mode, spread over the next `length`.

        A fast mode decays before the next of `times`, and matters only through F. Its weight has a lower limit,
        which keeps the error small in the sup norm while it decays.
        """
        eigenvalues = self.equation.compute_eigenvalues(degrees, budgets.device).clamp_(min=1e-300)
        delay = max(0.0, self.next_time - self.time - length)
        weights = self._expand(self.lipschitz) / eigenvalues + (-delay * eigenvalues).exp()
        min_weights = 100 * eigenvalues.numel() ** (1 - 1 / self.power) * budgets / self.magnitudes
        return torch.maximum(weights, self._expand(min_weights)).clamp_(max=1) / (length * eigenvalues).clamp_(min=1)

    def _choose_degrees(self, length: float, budgets: Tensor) -> list[int]:
        """Return degrees that resolve the state and the forcing, and for which the sweeps' aliasing is negligible."""

        def find_degrees(magnitudes: Tensor) -> tuple[int, ...]:
            return polynomials.find_degrees((magnitudes / self._expand(budgets / 4)) ** self.power, budgets / budgets)

        state_weights = self._compute_weights(polynomials.get_degrees(self.state), 0, budgets)
        impulses = length * self._remove_noise(self.forcing)
        forcing_weights = self._compute_weights(polynomials.get_degrees(impulses), length, budgets)
        return list(
            map(
                max,
                find_degrees(compute_magnitudes(self.state) * state_weights),
                find_degrees(impulses * forcing_weights),
                [(degree + 1) // 2 for degree in find_degrees(impulses / 4)],
            )
        )

    def _solve_collocation(self, length: float, degrees: list[int], budgets: Tensor) -> tuple[Tensor | None, Tensor]:
        """Return the series, or None if the step is too long, and each sample's estimated error over its budget.

        A sweep corrects the defect at the nodes with the linear part, and a constant slope of F, taken implicitly.
        The defect at the start of the slab, which is not a collocation node, estimates the error.
        """
        derivative, to_eigenbasis, rule_eigenvalues, from_eigenbasis, to_series = _build_rule(
            self.order, budgets.device
        )
        grid = polynomials.choose_grid([3 * degree + 1 for degree in degrees])
        start = polynomials.resize_degrees(self.state, degrees)
        decays = length * self.equation.compute_eigenvalues(degrees, budgets.device)
        weights = self._compute_weights(degrees, length, budgets) / self._expand(budgets)
        shifted_decays = decays - length * self._expand(self.slopes.mean(1).clamp(max=0))
        inverses = (rule_eigenvalues[:, None] + shifted_decays.flatten()).reciprocal_()
        states = start[None]
        increments = start.new_zeros(self.order, *start.shape)
        previous_ratio = math.inf
        for sweep_index in range(MAX_SWEEP_COUNT):
            values = series.evaluate_in_space(states, grid)
            self.value_count += values[:, 0].numel() + CALL_VALUE_COUNT
            defects = series.analyse_in_space(self.equation.reaction(values), degrees).mul_(length)
            defects -= decays * states
            if sweep_index == 0:
                start_slope = defects[0]
                defects = defects.expand_as(increments)
            else:
                slopes = series.apply_in_time(derivative, increments)
                defects -= slopes[1:]
                node_ratios = self._measure(compute_magnitudes(defects).amax(0) * weights).nan_to_num(math.inf)
                ratios = self._measure(compute_magnitudes(start_slope - slopes[0]) * weights).nan_to_num(math.inf)
                node_ratio, start_ratio = torch.stack([node_ratios, ratios]).amax(1).cpu().tolist()
                if node_ratio <= 0.25 and start_ratio <= 1:
                    self._end_values = values[-1]
                    coefficients = series.apply_in_time(to_series, increments)
                    coefficients[0] += start
                    return coefficients, ratios.clamp(min=0.1 * (sweep_index > MAX_SWEEP_COUNT // 2))
                if start_ratio > 1 + 32 * node_ratio or not node_ratio < min(2 * previous_ratio, 1e300):
                    break
                previous_ratio = node_ratio
            increments += (from_eigenbasis @ (to_eigenbasis @ defects.flatten(1)).mul_(inverses)).view_as(increments)
            states = start + increments
        return None, torch.maximum(ratios, 4 * node_ratios)


@cache_tensors(16)
def _build_rule(order: int, device: torch.device) -> tuple[Tensor, ...]:
    """Return the matrices for a polynomial on [0, 1] that is 0 at 0, given by its values at the Radau nodes.

    They are the derivative at 0 and at the nodes; V^-1, the eigenvalues and V for the derivative at the nodes; and the
    map to Chebyshev coefficients.
    """
    nodes = np.concatenate([[-1], np.sort(legendre.legroots([0] * (order - 1) + [-1, 1]).real)])
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, order))[:, 1:]
    derivative = 2 * chebyshev.chebvander(nodes, order - 1) @ chebyshev.chebder(to_series)
    eigenvalues, eigenvectors = np.linalg.eig(derivative[1:])
    matrices = derivative, np.linalg.inv(eigenvectors), eigenvalues, eigenvectors, to_series
    return tuple(torch.tensor(np.ascontiguousarray(matrix), device=device) for matrix in matrices)
