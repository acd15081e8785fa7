"""The claims of `fnocheck compare`: a candidate computes the same outputs and gradients as its reference."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from fnocheck.core.arrays import Array
from fnocheck.core.causes import Cause
from fnocheck.core.errors import InconclusiveError, ViolationError

from ..engine.claim import claim
from ..engine.measurements import Inequality
from ..engine.protocols.model_pairs import SupportsComparison
from ..engine.tf32 import disable_tf32
from ..families import Family
from .calls import cache_by_subject, describe_shapes
from .pair_cases import InputCase, ParameterCase
from .pair_comparison import ItemResult, compare_quantity
from .pair_differences import compute_rms, describe_modes
from .pair_layers import describe_backward_layer, describe_first_layer
from .pair_parameters import ParameterMatch, list_unmatched_parameters, match_parameters
from .pair_quantities import ROLES, InputGradients, Outputs, ParameterGradients, PerturbedOutputs
from .pair_script import format_pair_script

_MAX_LISTED_PARAMETER_COUNT = 4
_MIN_PARAMETER_STEP = 0.01


_comparison_claim = partial(
    claim,
    family=Family.COMPARISON,
    kind="agreement",
    source="The reference model",
    hypotheses="The reference has a finite result on the input, and the candidate declares no limit that excludes it.",
    needs=("run_candidate",),
    cause=Cause.MISMATCH,
)


def _is_applicable(pair: SupportsComparison, case: ParameterCase) -> bool:
    with suppress(Exception):  # The other cases report why the parameters cannot be read.
        return case.parameters == "matched" or bool(_get_matches(pair) and _describe_uncompared_parameters(pair))
    return False


@_comparison_claim(
    id="model.same_example",
    statement="The candidate's output equals the reference's on the example, and on other inputs of its shape.",
    pinned=(InputCase("example"), InputCase("noise"), InputCase("smooth")),
)
def check_same_example(pair: SupportsComparison, case: InputCase) -> Iterator[Inequality]:
    yield from _check_case(pair, case, Outputs)


@_comparison_claim(
    id="model.same_grids",
    statement="The outputs are equal on grids of each parity, on non-square grids and on finer grids.",
    pinned=(
        *(InputCase(grid="other_parity", axis=axis) for axis in (None, 0, -1)),
        *(InputCase(grid="finer", axis=axis) for axis in (0, -1, None)),
        InputCase(grid="finer", factor=4),
    ),
)
def check_same_grids(pair: SupportsComparison, case: InputCase) -> Iterator[Inequality]:
    yield from _check_case(pair, case, Outputs)


@_comparison_claim(
    id="model.same_batches",
    statement="The outputs are equal on batches of other sizes.",
    pinned=tuple(InputCase(batch_size=batch_size) for batch_size in (1, 2, 3, 17)),
)
def check_same_batches(pair: SupportsComparison, case: InputCase) -> Iterator[Inequality]:
    yield from _check_case(pair, case, Outputs)


@_comparison_claim(
    id="model.same_amplitudes",
    statement="The outputs are equal on inputs that are much larger or much smaller than the example.",
    pinned=tuple(InputCase(amplitude=amplitude) for amplitude in (10, 100, 0.1, 0.001)),
)
def check_same_amplitudes(pair: SupportsComparison, case: InputCase) -> Iterator[Inequality]:
    yield from _check_case(pair, case, Outputs)


@_comparison_claim(
    id="model.same_input_gradient",
    statement="The gradients with respect to the inputs are equal, for a random cotangent.",
    pinned=(InputCase(), InputCase(grid="other_parity")),
    cause=Cause.GRADIENT,
)
def check_same_input_gradient(pair: SupportsComparison, case: InputCase) -> Iterator[Inequality]:
    pair.candidate.get_parameter_values()  # A model without any gradient says so here, once for all cases.
    yield from _check_case(pair, case, InputGradients)


@_comparison_claim(
    id="model.same_parameter_gradient",
    statement="The gradients with respect to the parameters that correspond are equal, for a random cotangent.",
    pinned=(ParameterCase(), ParameterCase(grid="other_parity"), ParameterCase(parameters="others")),
    applies_to=_is_applicable,
    cause=Cause.GRADIENT,
)
def check_same_parameter_gradient(pair: SupportsComparison, case: ParameterCase) -> Iterator[Inequality]:
    if case.parameters == "others":
        raise NotImplementedError(_describe_uncompared_parameters(pair))
    matches = _get_matches(pair)
    if not matches:
        raise NotImplementedError("no trainable parameter of the candidate has the values of one of the reference")
    yield from _check_case(pair, case, partial(ParameterGradients, matches=matches))


@cache_by_subject
def _get_matches(pair: SupportsComparison) -> list[ParameterMatch]:
    return match_parameters(pair.reference.get_parameter_values(), pair.candidate.get_parameter_values())


@cache_by_subject
def _get_unrelated_matches(pair: SupportsComparison) -> set[ParameterMatch]:
    """Return the set to which `_drop_unrelated_parameters` adds."""
    return set()


def _describe_uncompared_parameters(pair: SupportsComparison) -> str:
    """Return which trainable parameters of each model have no compared gradient, or "" if there are none."""
    matches = [match for match in _get_matches(pair) if match not in _get_unrelated_matches(pair)]
    clauses = []
    for role in ROLES:
        parameters = getattr(pair, role).get_parameter_values()
        if names := list_unmatched_parameters(parameters, [getattr(match, role) for match in matches]):
            listed = ", ".join(map(repr, names[:_MAX_LISTED_PARAMETER_COUNT]))
            ellipsis = ", ..." * (len(names) > _MAX_LISTED_PARAMETER_COUNT)
            clauses.append(f"{len(names)} of the {role}'s {len(parameters)} ({listed}{ellipsis})")
    reason = "the other model has no trainable parameter with the same values and effect"
    return f"the gradients of some parameters are not compared, since {reason}: {' and '.join(clauses)}" * bool(clauses)


def _check_case(
    pair: SupportsComparison, case: InputCase, create_quantity: Callable[[SupportsComparison, list[Array]], Outputs]
) -> list[Inequality]:
    """Compare on the inputs of `case`, or with the example's batch size if one of the models fixes that."""
    inputs = case.create_inputs(pair)
    try:
        return list(_check_quantity(create_quantity(pair, inputs), case))
    except NotImplementedError:
        full_inputs = case.create_inputs(pair, keeps_batch_size=True)
        if describe_shapes(full_inputs) == describe_shapes(inputs):
            raise
    return list(_check_quantity(create_quantity(pair, full_inputs), case))


def _check_quantity(quantity: Outputs, case: InputCase) -> Iterator[Inequality]:
    """Yield the measurement of each array. Raise ViolationError, with the location and a script, if one differs."""
    pair = quantity.pair
    description = case.describe(quantity.inputs)
    try:
        has_other_outputs = quantity.is_gradient and _has_other_outputs(pair, quantity.inputs)
        results = compare_quantity(quantity, is_confirmed=has_other_outputs)
    except ViolationError as violation:
        script = format_pair_script(quantity, None, case.amplitude)
        raise ViolationError(f"on {description}: {violation}", violation.cause, script) from violation
    if isinstance(quantity, ParameterGradients) and not has_other_outputs:
        results = _drop_unrelated_parameters(quantity, results)
    if differing := [result for result in results if result.differs]:
        if isinstance(quantity, ParameterGradients):
            differing.reverse()  # into the order of the backward pass
        message = f"on {description}: {_describe_failure(quantity, differing, has_other_outputs)}"
        raise ViolationError(message, script=format_pair_script(quantity, differing[0], case.amplitude))
    _require_resolution(quantity, case, results)
    for result in results:
        label = f"{result.difference.measure} of the difference in {result.item.name}, on {description}"
        yield Inequality(label, result.difference.observed, result.difference.tolerance)


def _describe_failure(quantity: Outputs, differing: Sequence[ItemResult], has_other_outputs: bool) -> str:
    result = differing[0]
    difference = result.difference
    sentences = [
        f"{result.item.name} differs"
        + (
            f" {describe_modes(result.expected, result.actual, result.item.axes)}"
            if result.item.axes.spatial_axes
            else ""
        ),
        f"{difference.measure} of the difference is {difference.observed:.3g}, "
        f"and rounding explains {difference.tolerance:.3g}",
    ]
    if len(differing) > 1:
        sentences.append(f"{len(differing)} arrays differ in all")
    if has_other_outputs:
        sentences.append("the outputs differ too")
    lines = ["; ".join(sentences)]
    with suppress(Exception), disable_tf32(quantity.pair.device):  # The difference stands without its location.
        lines += filter(None, [_locate_difference(quantity)])
    return "\n".join(lines)


def _locate_difference(quantity: Outputs) -> str | None:
    """Describe the first layer that differs. If the outputs differ on a basic input, all claims share its result."""
    pair = quantity.pair
    basic_case, location = _locate_basic_difference(pair)
    if location:
        is_same_input = quantity.is_example and basic_case.values == "example"
        return location if is_same_input else f"on {basic_case.describe(basic_case.create_inputs(pair))}, {location}"
    return _locate_output_difference(pair, quantity.inputs) or describe_backward_layer(pair, quantity.inputs)


@cache_by_subject
def _locate_basic_difference(pair: SupportsComparison) -> tuple[InputCase, str | None]:
    """Use the example, or one random sample if the example is a large batch."""
    with suppress(NotImplementedError, ViolationError):
        is_reduced = describe_shapes(InputCase().create_inputs(pair)) != describe_shapes(pair.example_inputs)
        case = InputCase("noise" if is_reduced else "example")
        return case, _locate_output_difference(pair, case.create_inputs(pair))
    return InputCase(), None


def _locate_output_difference(pair: SupportsComparison, inputs: Sequence[Array]) -> str | None:
    for result in compare_quantity(Outputs(pair, inputs), is_confirmed=True):
        if result.differs:
            ratio = compute_rms(result.actual - result.expected) / (compute_rms(result.expected) or 1)
            return describe_first_layer(pair, inputs, float(ratio))
    return None


def _drop_unrelated_parameters(quantity: ParameterGradients, results: list[ItemResult]) -> list[ItemResult]:
    """Remove the differing parameters that only have equal values, such as a weight and its normalised direction.

    The outputs agree. If they no longer do after the same change to two parameters, these do not correspond.
    """
    pair = quantity.pair
    for result in reversed([result for result in results if result.differs]):
        match = quantity.matches[quantity.items.index(result.item)]
        direction = result.actual - result.expected
        size = max(
            float(compute_rms(match.reference.select(pair.reference.get_parameter_values()))), _MIN_PARAMETER_STEP
        )
        if not _is_different(PerturbedOutputs(pair, quantity.inputs, match, direction * size / compute_rms(direction))):
            break
        results.remove(result)
        _get_unrelated_matches(pair).add(match)
    if not results:
        raise NotImplementedError("the parameters with equal values have different effects in the two models")
    return results


def _has_other_outputs(pair: SupportsComparison, inputs: Sequence[Array]) -> bool:
    """Return whether the outputs differ in value. Other claims report a crash or a malformed output."""
    with suppress(NotImplementedError, ViolationError):
        return _is_different(Outputs(pair, inputs))
    return False


def _is_different(quantity: Outputs) -> bool:
    return any(result.differs for result in compare_quantity(quantity))


def _require_resolution(quantity: Outputs, case: InputCase, results: Sequence[ItemResult]) -> None:
    """Raise an exception if the tolerance is so large that agreement shows nothing."""
    is_decisive = case == InputCase() and not quantity.is_gradient
    if not any(result.difference.is_resolved for result in results):
        message = f"on {case.describe(quantity.inputs)}, the rounding errors are as large as the result"
        raise InconclusiveError(message) if is_decisive else NotImplementedError(message)
    if is_decisive and not any(result.difference.is_variation_resolved for result in results):
        with suppress(NotImplementedError, ViolationError):  # A gradient does not contain the mean of the output.
            gradient_results = compare_quantity(InputGradients(quantity.pair, quantity.inputs))
            if any(result.difference.is_resolved for result in gradient_results):
                return
        raise InconclusiveError("the output varies by less than its rounding errors, and no gradient can be compared")
