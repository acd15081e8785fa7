"""Compares automatic differentiation with central differences, for each parameter and for the input.

One random direction covers all parameters, with steps that make each contribute equally, so a dominant path hides
nothing and the cost does not grow with the number of tensors. A mismatch is then narrowed down to one parameter.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from ..engine.interface import call
from ..engine.measurements import Inequality
from ..engine.protocols.models import DifferentiableModel, SupportsModelGradients
from .calls import create_small_inputs, get_rounding_floor, is_finite
from .differentiation import (
    compute_scale,
    draw_cotangents,
    draw_like,
    format_names,
    get_differentiable,
    preserve_statistics,
    widen_inputs,
)
from .law_support import convert_crash, declare_law, measure_difference

Variable = str | int
"""The name of a parameter, or the index of an input."""

STEPS_BY_DTYPE = {"float64": (2.0**-24, 2.0**-28, 2.0**-16, 2.0**-9), "float32": (2.0**-12, 2.0**-8)}
"""Relative to a variable. Small steps cross few kinks; large ones serve a model that rounds to float32 inside."""

MAX_STEP = 2.0**-7
STEP_FACTOR_RANGE = (2.0**-6, 2.0**10)

SECOND_DIFFERENCE_FACTOR = 4
"""A kink or rounding changes a central difference by a normal variable whose deviation is at most half the norm of
the second difference, so the tolerance is 8 deviations."""

RELATIVE_TOLERANCE = 1e-5
"""Admits a backward pass in float32."""

TARGET_RESOLUTION = 2.0**-7
MIN_RESOLUTION = 0.5
"""The tolerance, relative to a variable's contribution, at which the search for a step ends, and which it needs."""

CONFIRMATION_FACTOR = 16


@dataclass(frozen=True)
class GradientCase:
    """The gradient with respect to `variables`, in training or in evaluation mode.

    `input_index` selects an array of the example, by default the main field.
    """

    variables: Literal["parameters", "input"]
    is_training: bool
    seed: int = 0
    input_index: int | None = None


@dataclass(frozen=True)
class _Derivative:
    """The change of the loss along one step: by automatic differentiation, and by a central difference."""

    automatic: float
    difference: float
    tolerance: float

    @property
    def error(self) -> float:
        return abs(self.automatic - self.difference)

    @property
    def is_violated(self) -> bool:
        return self.error > self.tolerance


class _GradientProbe:
    """A random linear loss of the outputs, its gradients, and one random direction for each variable."""

    def __init__(
        self,
        subject: SupportsModelGradients,
        model: DifferentiableModel,
        point: Mapping[str, Array],
        case: GradientCase,
    ) -> None:
        self.subject = subject
        self.model = model
        self.point = point
        self.inputs = widen_inputs(model, create_small_inputs(subject, case.seed))
        self.outputs = call(subject, model.run, self.inputs, point)
        self.generator = np.random.default_rng(case.seed)
        self.cotangents = draw_cotangents(self.outputs, self.generator)
        self.values: dict[Variable, Array] = {}
        self.gradients: dict[Variable, Array | None] = {}
        self.directions: dict[Variable, Array] = {}
        self.sensitivities: dict[Variable, float] = {}

    def differentiate(self, values: Mapping[Variable, Array]) -> None:
        """Compute the gradients of `values`, and the typical change of the loss for a relative step of each."""
        self.values = dict(values)
        arguments = (self.inputs, self.point, self.cotangents, list(values))
        self.gradients = dict(zip(values, call(self.subject, self.model.compute_gradients, *arguments), strict=True))
        for variable, value in values.items():
            scale = compute_scale(value) or 1.0
            gradient = self.gradients[variable]
            self.directions[variable] = scale * draw_like(value, self.generator)
            self.sensitivities[variable] = 0.0 if gradient is None else scale * float(np.linalg.norm(gradient.ravel()))

    def balance_steps(self, step: float) -> tuple[dict[Variable, float], float]:
        """Return a relative step for each variable, and the change of the loss that each aims at."""
        target = float(np.median([value for value in self.sensitivities.values() if value] or [1.0]))
        steps = {
            variable: min(step * float(np.clip(target / (sensitivity or target), *STEP_FACTOR_RANGE)), MAX_STEP)
            for variable, sensitivity in self.sensitivities.items()
        }
        return steps, step * target

    def measure_derivative(self, steps: Mapping[Variable, float]) -> _Derivative:
        upper_values, lower_values = {}, {}
        automatic = 0.0
        signal = 0.0
        for variable, step in steps.items():
            displacement = step * self.directions[variable]
            upper_values[variable] = self.values[variable] + displacement
            lower_values[variable] = self.values[variable] - displacement
            if (gradient := self.gradients[variable]) is not None:
                automatic += float(np.vdot(gradient, upper_values[variable] - lower_values[variable]).real) / 2
                signal += (step * self.sensitivities[variable]) ** 2
        difference = 0.0
        noise = 0.0
        calls = zip(self._run(upper_values), self._run(lower_values), self.outputs, self.cotangents, strict=True)
        for upper, lower, centre, cotangent in calls:
            if centre.dtype.kind in "fc" and centre.size:
                difference += float(np.vdot(cotangent, upper - lower).real) / 2
                second_difference = compute_scale(upper + lower - 2 * centre) + get_rounding_floor(centre)
                noise += float(np.linalg.norm(cotangent.ravel())) * second_difference
        return _Derivative(automatic, difference, SECOND_DIFFERENCE_FACTOR * noise + RELATIVE_TOLERANCE * signal**0.5)

    def _run(self, values: Mapping[Variable, Array]) -> list[Array]:
        inputs = [np.asarray(values.get(index, array)) for index, array in enumerate(self.inputs)]
        parameters = {name: np.asarray(value) for name, value in values.items() if isinstance(name, str)}
        return call(self.subject, self.model.run, inputs, {**self.point, **parameters})

    def find_wrong_gradient(self, steps: Mapping[Variable, float]) -> tuple[Variable, _Derivative] | None:
        """Return the last variable whose own derivative is wrong. All variables before a fault are affected by it."""
        derivative = self.measure_derivative(steps)
        if not derivative.is_violated:
            return None
        if len(steps) > 1:
            items = list(steps.items())
            middle = len(items) // 2
            return self.find_wrong_gradient(dict(items[middle:])) or self.find_wrong_gradient(dict(items[:middle]))
        ((variable, step),) = steps.items()
        return (variable, derivative) if self._confirm_violation(variable, step, derivative) else None

    def _confirm_violation(self, variable: Variable, step: float, derivative: _Derivative) -> bool:
        """Return whether larger steps confirm the difference. They do not if rounding has distorted the small one."""
        factor = CONFIRMATION_FACTOR
        larger = self.measure_derivative({variable: factor * step})
        while not larger.difference and factor * step < MAX_STEP:
            factor *= CONFIRMATION_FACTOR
            larger = self.measure_derivative({variable: factor * step})
        if not derivative.difference:
            return larger.is_violated
        return abs(larger.difference / factor - derivative.difference) < derivative.error / 4


def _list_input_cases(subject: SupportsModelGradients, case: GradientCase) -> Iterator[GradientCase]:
    """Yield `case`, and for an input also one case for each further field that differs between samples."""
    yield case
    for index, (layout, array) in enumerate(zip(subject.layout.inputs, subject.example_inputs, strict=True)):
        is_field = layout.spatial_axes and layout.batch_axis is not None and array.dtype.kind in "fc"
        if case.variables == "input" and is_field and index != subject.layout.field_index:
            yield replace(case, input_index=index)


@declare_law(
    "gradient",
    Cause.GRADIENT,
    "Automatic differentiation gives the derivative of the output, for each trainable parameter and for the input.",
    ("create_differentiable",),
    hypotheses="The output is differentiable almost everywhere. Parameters that are zero get random values.",
    pinned=(
        GradientCase("parameters", True),
        GradientCase("input", True),
        GradientCase("input", False, 1),
    ),
    expand=_list_input_cases,
)
def check_gradient(subject: SupportsModelGradients, case: GradientCase) -> Iterator[Inequality]:
    probe, is_training = _create_probe(subject, case)
    values: dict[Variable, Array]
    if case.variables == "input":
        field_index = subject.layout.field_index if case.input_index is None else case.input_index
        values = {field_index: probe.inputs[field_index]} if probe.inputs[field_index].dtype.kind in "fc" else {}
    else:
        values = {name: probe.point.get(name, value) for name, value in probe.model.parameters.items() if value.size}
    if not values:
        raise NotImplementedError(f"the model has no differentiable {case.variables}")

    def create_violation(message: str, variable: Variable) -> ViolationError:
        return ViolationError(message, script=subject.create_script("gradient", name=variable, is_training=is_training))

    with convert_crash(
        f"differentiation of its {case.variables}", lambda text: create_violation(text, next(iter(values)))
    ):
        probe.differentiate(values)
    if not case.is_training and all(gradient is None for gradient in probe.gradients.values()):
        raise NotImplementedError("the model disables autograd in evaluation mode; another case checks training mode")
    for variable, sensitivity in reversed(probe.sensitivities.items()):
        if not np.isfinite(sensitivity):
            raise create_violation(f"the gradient of {_describe_variable(subject, variable)} is not finite", variable)
    measurements = []
    for step in STEPS_BY_DTYPE[probe.model.dtype]:
        steps, contribution = probe.balance_steps(step)
        derivative = probe.measure_derivative(steps)
        if derivative.is_violated and (fault := probe.find_wrong_gradient(steps)):
            _skip_detached_statistics(probe, fault[0], steps)
            raise create_violation(_describe_fault(probe, *fault), fault[0])
        if derivative.error <= derivative.tolerance:
            measurements.append((derivative.tolerance / contribution, derivative.error / contribution))
            if derivative.tolerance <= TARGET_RESOLUTION * contribution:
                break
    tolerance, error = min(measurements, default=(np.inf, 0.0))
    if not tolerance <= MIN_RESOLUTION:
        raise NotImplementedError("differences cannot resolve the gradient: the output is discontinuous or too noisy")
    yield Inequality(f"the relative error of the gradient of the {case.variables}", error, tolerance)


def _skip_detached_statistics(probe: _GradientProbe, variable: Variable, steps: Mapping[Variable, float]) -> None:
    """Skip the case if the gradient of a real input is right along a step that preserves each channel's statistics."""
    if isinstance(variable, str) or np.iscomplexobj(probe.values[variable]):
        return
    axes = probe.subject.layout.inputs[variable].spatial_axes
    probe.directions[variable] = preserve_statistics(probe.directions[variable], probe.values[variable], axes)
    derivative = probe.measure_derivative(steps)
    if derivative.error <= derivative.tolerance < TARGET_RESOLUTION * abs(derivative.difference):
        raise NotImplementedError(
            f"the model detaches the mean, the variance or an extremum of {_describe_variable(probe.subject, variable)}"
            "; the gradient is right along a step that preserves them"
        )


def _create_probe(subject: SupportsModelGradients, case: GradientCase) -> tuple[_GradientProbe, bool]:
    """Return a probe and its mode. Evaluation mode stands in for a training mode that crashes or changes its state."""
    create_small_inputs(subject)  # A crash on the example is an error, and no reason to change the mode.
    for is_training in dict.fromkeys([case.is_training, False]):
        with suppress(Exception):
            probe = _GradientProbe(subject, *get_differentiable(subject, is_training), case)
            if is_finite(probe.outputs) and _is_repeatable(probe):
                return probe, is_training
    raise NotImplementedError("the output is not a finite, repeatable function of the input and the parameters")


def _is_repeatable(probe: _GradientProbe) -> bool:
    repeated_outputs = call(probe.subject, probe.model.run, probe.inputs, probe.point)
    return all(
        measure_difference(repeated, output) <= 64 * get_rounding_floor(output)
        for repeated, output in zip(repeated_outputs, probe.outputs, strict=True)
    )


def _describe_variable(subject: SupportsModelGradients, variable: Variable) -> str:
    return repr(variable) if isinstance(variable, str) else f"example_input{subject.layout.inputs[variable].path}"


def _describe_fault(probe: _GradientProbe, variable: Variable, derivative: _Derivative) -> str:
    name = _describe_variable(probe.subject, variable)
    if probe.gradients[variable] is None:
        others: Sequence[str] = [
            other
            for other, gradient in probe.gradients.items()
            if gradient is None and isinstance(other, str) and other != variable
        ]
        ending = f". No gradient reaches {format_names(others)} either" if others else ""
        return f"{name} affects the output, but gets no gradient: detach, .data or no_grad cuts its path{ending}"
    return (
        f"the gradient of {name} is wrong: along a random step it predicts a change of {derivative.automatic:.6g}, "
        f"but a central difference gives {derivative.difference:.6g} with a tolerance of {derivative.tolerance:.2g}"
    )
