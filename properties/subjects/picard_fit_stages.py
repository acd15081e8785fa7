"""The stages of `identify_equation` and of `check_fit`, one at a time, with stubs for the stages that each calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from ..engine.measurements import Array
from .base import to_array
from .picard_fitting import FittingSubject, Limits

SplineArguments = tuple[Limits, Array]
"""The limits and the coefficients of a spline."""

OperatorArguments = tuple[str, dict[str, Any]]
"""The name of an operator's class in `fnocheck.impl`, and its keyword arguments."""


@dataclass(frozen=True)
class _ShootingStub:
    """Replaces `Shooting`. It predicts that every target of a window is the sum of the squares of its initial state."""

    windows: Any = None
    reference: Any = None
    change: float = 1
    horizon: float = 1
    has_differences: bool = False

    def count_steps(self, equation: Any) -> int:
        return 1

    def compute_residuals(self, equation: Any, steps: int) -> Tensor:
        targets: Tensor = self.windows.targets
        predictions: Tensor = self.windows.inputs.square().flatten(1).sum(1)
        return targets - predictions.view(-1, *[1] * (targets.ndim - 1))

    def compute_grams(self, *arguments: Any) -> Tensor:
        return torch.zeros(1, 1, 1)


def _get_error_message(function: Callable[..., None], *arguments: Any) -> str | None:
    """Call `function`, and return the message of its ValueError, or None if it raises none."""
    try:
        function(*arguments)
    except ValueError as error:
        return str(error)
    return None


class FitStageSubject(FittingSubject):
    """A `get_*_misfit` method returns the message with which a stage of `check_fit` rejects its input, or None.

    `windows` maps the names of fields of `Windows` to arrays. `scales` are `change` and `horizon` of `Shooting`.
    """

    def compute_misfit_sources(
        self, operator: OperatorArguments, spline: SplineArguments, windows: dict[str, Array], horizon: float
    ) -> Array:
        """Return the B-splines and the candidate terms of `windows["inputs"]` at the times `windows["t"]`."""
        stub = _ShootingStub(self._create_windows(windows), self._create_reference(operator), horizon=horizon)
        arguments = (self._create_spline(*spline), stub.windows.inputs, stub.windows.t)
        return to_array(self._misfit._compute_sources(stub, *arguments))

    def estimate_residual_noise(self, windows: dict[str, Array], limits: Limits) -> float:
        """Return the mean square that noise gives the residuals of `_ShootingStub`, for windows on a circle."""
        stub = _ShootingStub(self._create_windows(windows), self.library.Torus())
        equation = SimpleNamespace(reaction=SimpleNamespace(low=limits[0], high=limits[1]))
        return float(self._misfit._estimate_residual_noise(stub, equation, stub.compute_residuals(equation, 1)))

    def get_residual_misfit(self, windows: dict[str, Array], change: float, noise_power: float) -> str | None:
        """Run `check_fit` without its other stages, with `noise_power` as the estimate of the residuals' noise."""
        names = ("_check_periodicity", "_check_terms", "_check_reaction", "_check_separation")
        stages: dict[str, Any] = dict.fromkeys(names, lambda *_: None)
        stub = _ShootingStub(self._create_windows(windows), change=change)
        with patch.multiple(self._misfit, _estimate_residual_noise=lambda *_: noise_power, **stages):
            return _get_error_message(self._misfit.check_fit, stub, SimpleNamespace(reaction=None), None, None)

    def get_reaction_misfit(self, spline: SplineArguments, deviations: Array, **scales: Any) -> str | None:
        equation = self._create_equation((1,), *spline)
        step = SimpleNamespace(deviations=torch.tensor(deviations))
        return _get_error_message(self._misfit._check_reaction, _ShootingStub(**scales), equation, step)

    def get_separation_misfit(self, gram: Array, ties: Array, coefficient_count: int) -> str | None:
        reaction = SimpleNamespace(coefficients=range(coefficient_count))
        equation = SimpleNamespace(rates=(1,) * len(ties), reaction=reaction)
        constraints = SimpleNamespace(ties=torch.tensor(ties))
        return _get_error_message(self._misfit._check_separation, equation, constraints, torch.tensor(gram))

    def get_periodicity_misfit(
        self, operator: OperatorArguments, windows: dict[str, Array], residuals: Array, change: float
    ) -> str | None:
        stub = _ShootingStub(self._create_windows(windows), self._create_reference(operator), change)
        return _get_error_message(self._misfit._check_periodicity, stub, torch.tensor(residuals))

    def get_term_misfit(
        self,
        equation: tuple[Any, ...],
        solve_columns: Callable[[tuple[int, ...], int], tuple[Array, Array]],
        column_count: int,
        target_count: int,
        is_misfit: bool,
        **scales: Any,
    ) -> str | None:
        """Run the search for a missing term, with fixed rates.

        `solve_columns` replaces `solve_step`. It maps the indices of the selected columns and the number of free
        rates to the update and the validation errors.
        """

        def solve_step(grams: Tensor, equation: Any, constraints: Any) -> Any:
            update, errors = solve_columns(tuple(grams[0].diagonal().long().tolist()), constraints.ties.shape[1])
            return SimpleNamespace(update=torch.tensor(update), validation_errors=torch.tensor(errors))

        stub = _ShootingStub(SimpleNamespace(targets=torch.empty(target_count)), **scales)
        constraints = self._fitting.Constraints(torch.zeros(len(equation[0]), 0))
        grams = torch.arange(column_count, dtype=torch.float64).diag()[None]
        arguments = (stub, self._create_equation(*equation), constraints, grams, is_misfit)
        with patch.object(self._misfit, "solve_step", solve_step):
            return _get_error_message(self._misfit._check_terms, *arguments)

    def extend_fit_range(self, limits: Limits) -> Limits | None:
        """Return the range of the spline for data in `limits`, or None if the data are rejected."""
        try:
            low, high = self._fitting._extend_range_to_zero(*limits)
        except ValueError:
            return None
        return low, high

    def choose_first_duration(self, t: Array, u: Array) -> float:
        return float(self._fitting._choose_first_duration(self._fitting.Snapshots(torch.tensor(t), torch.tensor(u))))

    def scan_rates(
        self, dim: int, min_rate: float, compute_residuals: Callable[[tuple[float, ...], int], Array]
    ) -> float:
        """Return the first rate. `compute_residuals` takes the rate of each axis and the number of time steps."""
        stub = SimpleNamespace(
            reference=self.library.Torus(dim),
            compute_min_rate=lambda: min_rate,
            compute_residuals=lambda equation, steps: torch.tensor(compute_residuals(equation.rates, steps)),
        )
        return float(self._fitting._scan_rates(stub, None))

    def refit_on_new_windows(
        self, spline: SplineArguments, windows: dict[str, Array], denoised_inputs: Array, duration: float
    ) -> dict[str, float]:
        """Return the arguments with which a refit cuts, denoises and fits, after a stage with this `duration`."""
        raw_windows = self._create_windows(windows)
        stub = _ShootingStub(replace(raw_windows, inputs=torch.tensor(denoised_inputs)))
        state = self._fitting._FitState(stub, self._create_equation((1,), *spline), None, duration, raw_windows)
        arguments = {}

        def cut_windows(data: None, duration: float, *_: Any) -> Any:
            arguments["duration"] = duration
            return raw_windows

        def denoise_fields(reference: None, inputs: Tensor, max_variance: float) -> Tensor:
            arguments["max_variance"] = max_variance
            return inputs

        def fit_equation(*_: Any, **options: float) -> tuple[None, None]:
            arguments["max_iterations"] = options["max_iterations"]
            return None, None

        stages: dict[str, Any] = {stage.__name__: stage for stage in (cut_windows, denoise_fields, fit_equation)}
        with patch.multiple(self._fitting, **stages):
            self._fitting._refit_on_new_windows(state, 1, 1, None, None, None)
        return arguments

    def selects_central_differences(
        self, operator: OperatorArguments, errors: Array, difference_errors: Array, iteration_count: int
    ) -> bool:
        """Return whether the fit selects central differences, from the validation errors without and with them.

        The stub of the fit reaches `difference_errors` only if it may take `iteration_count` iterations.
        """
        steps = [SimpleNamespace(validation_errors=torch.tensor(values)) for values in (errors, difference_errors)]
        stub = _ShootingStub(reference=self._create_reference(operator))
        state = self._fitting._FitState(stub, None, steps[0], 1, None)

        def fit_equation(shooting: Any, *_: Any, max_iterations: int, tolerance: float) -> tuple[None, Any]:
            return None, steps[shooting.has_differences and max_iterations >= iteration_count]

        with patch.object(self._fitting, "fit_equation", fit_equation):
            result = self._fitting._fit_central_differences(state, None)
        return result is not None and result.shooting.has_differences

    def trace_fit_stages(
        self,
        operator: OperatorArguments,
        arguments: tuple[Limits, Sequence[bool], float | None],
        first_rate: float,
        fitted_rates: tuple[float, ...],
        deviations: Array,
        has_differences: bool,
    ) -> tuple[list[tuple[Any, ...]], list[float]]:
        """Run `identify_equation` with its `value_range`, `known_lengths` and `diffusion` from `arguments`.

        The other parameters are the results of the stubs. Return the name and the settings of each stage that was
        called, and the fit's two standard errors followed by its lengths and, unless it is an interval, its diffusion.
        """
        calls: list[tuple[Any, ...]] = []

        def fit_equation(shooting: Any, equation: Any, constraints: Any, **options: float) -> tuple[Any, Any]:
            spline = equation.reaction
            start = (equation.rates, (spline.low, spline.high), spline.coefficients.tolist())
            calls.append(("fit", *start, vars(constraints) | {"ties": constraints.ties.T.tolist()} | options))
            return replace(equation, rates=fitted_rates), SimpleNamespace(deviations=torch.tensor(deviations))

        def refit_state(state: Any, value_count: int, tolerance: float, **_: Any) -> Any:
            calls.append(("refit", state.shooting.has_differences, value_count, tolerance))
            return state

        def fit_differences(state: Any, constraints: Any) -> Any:
            return replace(state, shooting=replace(state.shooting, has_differences=True)) if has_differences else None

        with patch.multiple(
            self._fitting,
            _choose_first_duration=lambda _: 1,
            cut_windows=lambda data, duration, value_count, _: calls.append(("cut", value_count, type(value_count))),
            _scan_rates=lambda *_: first_rate,
            fit_equation=fit_equation,
            _refit_on_new_windows=refit_state,
            _fit_central_differences=fit_differences,
            check_fit=lambda *_: calls.append(("check", {"is_grad_enabled": torch.is_grad_enabled()})),
        ):
            fit = self._fitting.identify_equation(self._create_reference(operator), None, *arguments, None)
        diffusion = [] if fit.operator.kind == "interval" else [fit.operator.diffusion]
        return calls, [fit.reaction_error, fit.diffusion_error, *fit.operator.lengths, *diffusion]

    @property
    def _fitting(self) -> Any:
        return self.library.picard.identification.fitting

    @property
    def _misfit(self) -> Any:
        return self.library.picard.identification.misfit

    def _create_reference(self, operator: OperatorArguments) -> Any:
        class_name, arguments = operator
        return getattr(self.library, class_name)(**arguments)

    def _create_windows(self, windows: dict[str, Array]) -> Any:
        """Return `Windows` with None in each field that `windows` omits."""
        fields = dict.fromkeys(("inputs", "t", "targets", "trajectories", "start_times"))
        return self._fitting.Windows(**fields | {name: torch.tensor(values) for name, values in windows.items()})
