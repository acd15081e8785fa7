"""Every parameter is registered and used, and training mode works."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from ..engine.interface import call, has_capability
from ..engine.measurements import Equality
from ..engine.protocols.models import (
    DifferentiableModel,
    SupportsModelGradients,
    SupportsOptionalArguments,
    SupportsRegistration,
    SupportsTracing,
    SupportsTraining,
)
from .calls import create_small_inputs, is_finite
from .differentiation import compute_scale, draw_cotangents, draw_like, format_names, get_differentiable, widen_inputs
from .discovery import get_discovery
from .law_support import SeedCase, convert_crash, declare_law
from .operator_weights import list_unused_blocks, list_weight_dimensions

ROUTING_SAMPLE_COUNT = 12
"""An expert that a router selects with probability 1/4 is missed by 12 batches of two with probability 0.001."""

TRAINING_STEP_COUNT = 2
"""The second step shows a cached tensor whose autograd graph the first step has freed."""


@declare_law(
    "registration",
    Cause.UNREGISTERED,
    "Every trainable tensor that the output depends on is a registered parameter, so that it is trained and saved.",
    ("find_unregistered_parameters",),
    kind="identity",
)
def check_registration(subject: SupportsRegistration, case: SeedCase) -> Iterator[Equality]:
    inputs = create_small_inputs(subject, case.seed)
    with convert_crash("an input in training mode", NotImplementedError):
        paths = call(subject, subject.find_unregistered_parameters, inputs)
    if paths:
        raise ViolationError(
            f"the output depends on {format_names(paths)}, which model.parameters() lacks. A plain list or dict does "
            "not register a layer, and the result of an operation on a Parameter is no Parameter",
            script=subject.create_script("registration"),
        )
    yield Equality("the unregistered parameters", paths, [])


@declare_law(
    "training",
    Cause.TRAINING,
    "In training mode, two consecutive forward and backward passes run, and give finite outputs and gradients.",
    ("run_training_steps",),
    kind="identity",
)
def check_training(subject: SupportsTraining, case: SeedCase) -> Iterator[Equality]:
    inputs = create_small_inputs(subject, case.seed)
    with convert_crash(
        f"{TRAINING_STEP_COUNT} forward and backward passes in training mode",
        lambda message: ViolationError(message, script=subject.create_script("training")),
    ):
        arrays = call(subject, subject.run_training_steps, inputs, TRAINING_STEP_COUNT)
    descriptions = [description for description, array in arrays.items() if not is_finite([array])]
    if descriptions:
        # The gradients before a faulty operation are all affected, so the last one is the closest to it.
        description = descriptions[0 if descriptions[0].startswith("the output") else -1]
        raise ViolationError(f"in training mode, {description} is not finite", script=subject.create_script("training"))
    yield Equality("the outputs and gradients that are not finite", descriptions, [])


@declare_law(
    "usage",
    Cause.UNUSED,
    "Every trainable parameter affects the output, in evaluation or in training mode. So does each block of an "
    "operator's weight.",
    ("create_differentiable",),
    kind="identity",
)
def check_usage(subject: SupportsModelGradients, case: SeedCase) -> Iterator[Equality]:
    small_inputs = create_small_inputs(subject, case.seed)
    model, point = get_differentiable(subject, False)
    names = list(model.parameters)
    if not names:
        raise NotImplementedError("the model has no trainable parameter")
    names = _find_unused(subject, model, point, small_inputs, names)
    if names:  # A parameter may serve only the modes of the example's grid, or only training.
        full_inputs = create_small_inputs(subject, case.seed, subject.layout.grid)
        names = _find_unused(subject, model, point, full_inputs, names)
        with suppress(Exception):  # model.training reports a crash.
            names = _find_unused(subject, *get_differentiable(subject, True), full_inputs, names)
    for seed in range(1, 1 + ROUTING_SAMPLE_COUNT):  # The weights and the input may select the modules that run.
        if names:
            values = _draw_parameters(model, point, seed)
            gradients = _compute_gradients(subject, model, values, create_small_inputs(subject, seed), names)
            names = _select_without_gradient(names, gradients)
    arguments_by_name = _find_optional_parameters(subject, list(model.parameters), names)
    names = [name for name in names if name not in arguments_by_name]
    if names:
        message = f"the output on the example does not depend on {format_names(names)}"
        raise ViolationError(message, script=subject.create_script("usage", names=names))
    if has_capability(subject, "trace_model"):
        _reject_unused_blocks(subject, model, point)
    if arguments_by_name:
        raise NotImplementedError(
            f"{format_names(list(arguments_by_name))} need the argument "
            f"{format_names(sorted({*arguments_by_name.values()}))}, which the example omits; the others are used"
        )
    yield Equality("the unused parameters", names, [])


def _draw_parameters(model: DifferentiableModel, point: Mapping[str, Array], seed: int) -> dict[str, Array]:
    """Return random values for all parameters, with the scales that they have at `point`."""
    generator = np.random.default_rng(seed)
    return {
        name: compute_scale(point.get(name, array)) * draw_like(array, generator)
        for name, array in model.parameters.items()
    }


def _reject_unused_blocks(
    subject: SupportsModelGradients, model: DifferentiableModel, point: Mapping[str, Array]
) -> None:
    """Fail if the output depends on a weight of an operator, but not on one of its blocks."""
    dims = list_weight_dimensions(get_discovery(cast(SupportsTracing, subject)).example)
    blocks = None
    names = [name for name in dims if name in model.parameters]
    for seed in range(1 + ROUTING_SAMPLE_COUNT):
        values = _draw_parameters(model, point, seed) if seed else point
        inputs = create_small_inputs(subject, seed, subject.layout.grid if seed else None)
        gradients = _compute_gradients(subject, model, values, inputs, names) if names else {}
        unused = {
            (name, suffix)
            for name, gradient in gradients.items()
            if blocks is not None or gradient.any()
            for suffix in list_unused_blocks(gradient, dims[name])
        }
        blocks = unused if blocks is None else blocks & unused
        if not blocks:
            return
    name, suffix = min(blocks or ())
    script = subject.create_script("block_usage", name=name, suffix=suffix)
    raise ViolationError(f"the output depends on {name!r}, but not on its block {name}{suffix}", script=script)


def _find_optional_parameters(
    subject: SupportsModelGradients, all_names: list[str], unused_names: list[str]
) -> dict[str, str]:
    """Return, by name, the omitted argument that an unused parameter needs. Its whole attribute must be unused."""
    if not unused_names or not has_capability(subject, "find_optional_attributes"):
        return {}
    arguments_by_name: dict[str, str] = {}
    for path, argument in call(subject, cast(SupportsOptionalArguments, subject).find_optional_attributes).items():
        names = [name for name in all_names if f"{name}.".startswith(f"{path}.")]
        if set(names) <= set(unused_names):
            arguments_by_name |= dict.fromkeys(names, argument)
    return arguments_by_name


def _compute_gradients(
    subject: SupportsModelGradients,
    model: DifferentiableModel,
    point: Mapping[str, Array],
    inputs: Sequence[Array],
    names: list[str],
) -> dict[str, Array]:
    """Return the gradient of a random loss for each of `names` that it reaches."""
    inputs = widen_inputs(model, inputs)
    with suppress(Exception):  # model.gradient reports a crash of the backward pass.
        cotangents = draw_cotangents(call(subject, model.run, inputs, point), np.random.default_rng(0))
        gradients = call(subject, model.compute_gradients, inputs, point, cotangents, names)
        return {name: gradient for name, gradient in zip(names, gradients, strict=True) if gradient is not None}
    return {}


def _select_without_gradient(names: list[str], gradients: Mapping[str, Array]) -> list[str]:
    """Return those of `names` whose gradient has no finite entry other than zero."""
    return [name for name in names if name not in gradients or not gradients[name][np.isfinite(gradients[name])].any()]


def _find_unused(
    subject: SupportsModelGradients,
    model: DifferentiableModel,
    point: Mapping[str, Array],
    inputs: Sequence[Array],
    names: list[str],
) -> list[str]:
    """Return those of `names` that have no gradient, and whose values do not change any bit of the output.

    A parameter behind an inactive ReLU or threshold has no gradient either, so the test is repeated with large values
    of all suspected parameters. A bias that a normalisation cancels still changes the rounding errors.
    """
    inputs = widen_inputs(model, inputs)
    generator = np.random.default_rng(0)

    def draw_large_values(selected_names: Sequence[str]) -> dict[str, Array]:
        arrays = {name: model.parameters[name] for name in selected_names}
        return {name: (1 + compute_scale(array)) * draw_like(array, generator) for name, array in arrays.items()}

    def changes_output(selected_names: Sequence[str]) -> bool:
        # Two values with the same exponent may cause the same rounding errors.
        values = {name: 16 * value for name, value in draw_large_values(selected_names).items()}
        changed_outputs = call(subject, model.run, inputs, {**point, **values})
        return not all(np.array_equal(*pair, equal_nan=True) for pair in zip(changed_outputs, outputs, strict=True))

    for is_enlarged in (False, True):
        point = {**point, **draw_large_values(names)} if is_enlarged else point
        names = _select_without_gradient(names, _compute_gradients(subject, model, point, inputs, names))
        if not names:
            return []
    outputs = call(subject, model.run, inputs, point)
    if not is_finite(outputs):
        return []
    return [name for name in names if not changes_output([name])] if changes_output(names) else names
