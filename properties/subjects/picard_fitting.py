"""The components of the identification of an equation, as a subject. They run in float64 on the CPU."""

import math
from collections.abc import Sequence
from typing import Any
from unittest.mock import Mock, patch

import torch

from ..engine.measurements import Array
from .base import to_array
from .picard import PicardSubject

Limits = tuple[float, float]


class FittingSubject(PicardSubject):
    """A spline is given by its `limits` and `coefficients`. `windows` are the fields of `Windows`, in order."""

    def evaluate_spline(self, limits: Limits, coefficients: Array, u: Array) -> dict[str, Array]:
        """Return each function of the spline, by name. "F" is the reaction that the identification derives from it."""
        spline = self._create_spline(limits, coefficients)
        identification = self.library.picard.identification.fitting.Identification(self.library.Torus(), spline, 0, 0)
        tensor = torch.tensor(u)
        results = {
            "values": spline(tensor),
            "slopes": spline.compute_slopes(tensor),
            "B-splines": spline.compute_design(tensor),
            "sample points": spline.sample_range(),
            "largest slope": tensor.new_tensor(spline.max_slope),
            "F": identification.compute_reaction(tensor),
        }
        return {name: to_array(result) for name, result in results.items()}

    def linearise_shooting(
        self, windows: Sequence[Array], equation: tuple[Any, ...], steps: int, has_differences: bool
    ) -> tuple[float, Array, Array]:
        """Return the mean squared change of the data, the residuals and each fold's Gram matrix, in several chunks.

        `equation` has the rates, the limits and the coefficients.
        """
        shooting = self._create_shooting(windows, has_differences)
        library_equation = self._create_equation(*equation)
        with patch.object(self.library.picard.identification.shooting, "MAX_CHUNK_VALUES", 500):
            grams = shooting.compute_grams(library_equation, steps)
        return shooting.change, to_array(shooting.compute_residuals(library_equation, steps)), to_array(grams)

    def get_shooting_resolution(self, windows: Sequence[Array], equation: tuple[Any, ...]) -> tuple[int, float]:
        """Return the number of time steps for `equation`, and the smallest rate that the fit may reach."""
        shooting = self._create_shooting(windows)
        return shooting.count_steps(self._create_equation(*equation)), shooting.compute_min_rate()

    def solve_penalised_step(
        self, grams: Array, equation: tuple[Any, ...], ties: Array, **constraints: Any
    ) -> dict[str, Array]:
        """Return the fields of the `Step` for these Gram matrices, (folds, columns, columns)."""
        gauss_newton = self.library.picard.identification.gauss_newton
        library_constraints = gauss_newton.Constraints(torch.tensor(ties), **constraints)
        step = gauss_newton.solve_step(torch.tensor(grams), self._create_equation(*equation), library_constraints)
        return {name: to_array(value) for name, value in vars(step).items()}

    def run_line_search(
        self, grams: Array, equation: tuple[Any, ...], ties: Array, trial_residuals: Array, min_change: float
    ) -> Array:
        """Return the coefficients and rates after one iteration of `fit_equation`, on a stub of the problem.

        The stub has these `grams`, and returns the rows of `trial_residuals` for successive candidates. The tolerance
        is such that a squared change of the solution up to `min_change` is negligible.
        """
        gauss_newton = self.library.picard.identification.gauss_newton
        shooting = Mock(change=3.0, horizon=1.0, windows=Mock(targets=torch.empty(5)))
        shooting.compute_grams.return_value = torch.tensor(grams)
        shooting.compute_min_rate.return_value = 0.0
        shooting.compute_residuals.side_effect = torch.tensor(trial_residuals).unbind()
        constraints = gauss_newton.Constraints(torch.tensor(ties))
        tolerance = math.sqrt(min_change / (3 * 5))
        result, _ = gauss_newton.fit_equation(shooting, self._create_equation(*equation), constraints, 1, tolerance)
        return to_array(torch.cat([result.reaction.coefficients, torch.tensor(result.rates, dtype=torch.float64)]))

    def cut_fit_windows(self, t: Array, u: Array, duration: float, value_count: int, as_queries: bool) -> list[Array]:
        """Return the fields of `cut_windows` but the points. With `as_queries`, only node 0 of `u` is observed."""
        data = self.library.picard.snapshots.Snapshots(torch.tensor(t), torch.tensor(u))
        if as_queries:
            times = (data.t[1:] - data.t[0]).expand(len(u), -1)
            data = self.library.Samples(data.u[:, 0], 0 * times[..., None], times, data.u[:, 1:, 0])
        generator = torch.Generator().manual_seed(0)
        windows = self.library.picard.identification.windows.cut_windows(data, duration, value_count, generator)
        return [to_array(value) for name, value in vars(windows).items() if name != "x"]

    def filter_noise(self, fields: Array, max_variance: float) -> tuple[Array, Array]:
        """Return the noise variance of each of `fields`, (n, points) on a circle, and their estimate."""
        windows = self.library.picard.identification.windows
        arguments = (self.library.Torus(), torch.tensor(fields))
        return to_array(windows.estimate_noise(*arguments)), to_array(windows.denoise_fields(*arguments, max_variance))

    def get_misfit(self, windows: Sequence[Array], equation: tuple[Any, ...], is_rate_free: bool) -> str | None:
        """Return the message with which `check_fit` rejects `equation` for windows on a circle, or None."""
        picard = self.library.picard
        shooting = self._create_shooting(windows)
        library_equation = self._create_equation(*equation)
        constraints = picard.identification.gauss_newton.Constraints(
            torch.ones(1, int(is_rate_free), dtype=torch.float64)
        )
        grams = shooting.compute_grams(library_equation, shooting.count_steps(library_equation))
        step = picard.identification.gauss_newton.solve_step(grams, library_equation, constraints)
        try:
            picard.identification.misfit.check_fit(shooting, library_equation, constraints, step)
        except ValueError as error:
            return str(error)
        return None

    def _create_spline(self, limits: Limits, coefficients: Array) -> Any:
        return self.library.picard.identification.splines.Spline(*limits, torch.tensor(coefficients))

    def _create_equation(self, rates: tuple[float, ...], limits: Limits, coefficients: Array) -> Any:
        return self.library.picard.identification.shooting.Equation(rates, self._create_spline(limits, coefficients))

    def _create_shooting(self, windows: Sequence[Array], has_differences: bool = False) -> Any:
        picard = self.library.picard
        library_windows = picard.identification.windows.Windows(*map(torch.tensor, windows))
        return picard.identification.shooting.Shooting(
            self._create_operator(windows[0].ndim - 1), library_windows, has_differences
        )
