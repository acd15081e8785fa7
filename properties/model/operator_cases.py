"""Creates a claim that has one case for each discovered operator and each of several grids."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from fnocheck.core.causes import Cause

from .. import fourier, multiplier_laws
from ..engine.claim import Claim
from ..engine.measurements import Diagnosis, Equality, Inequality
from ..engine.protocols.models import SupportsTracing
from ..families import Family
from ..spectral import invariants
from .designs import DesignKind
from .discovery import Discovery, GridName, get_discovery
from .operator_probe import OperatorProbe
from .operators import format_grid

NEEDS = ("run_model", "trace_model")

Measurements = Iterator[Inequality | Equality]


@dataclass(frozen=True)
class OperatorCase:
    """A grid relative to the model's example, and the name of an operator. None stands for all operators."""

    grid: GridName
    module: str | None = None


def create_operator_claim(
    name: str,
    check: Callable[[Discovery, GridName, str], Iterable[Inequality | Equality]],
    grids: Iterable[GridName],
    cause: Cause,
    statement: str,
    hypotheses: str,
    diagnose: Callable[[OperatorProbe], Diagnosis | None] | None = None,
) -> Claim:
    """Return the claim model.`name`. `check` takes the discovery, a grid and an operator's name."""

    def check_case(subject: SupportsTracing, case: OperatorCase) -> Measurements:
        discovery = get_discovery(subject)
        operators = discovery.example.operators
        if not operators:
            raise NotImplementedError("the model has no spectral operator")
        for module in operators if case.module is None else [case.module]:
            for measurement in check(discovery, case.grid, module):
                yield replace(measurement, label=f"{operators.get(module, module)}: {measurement.label}")

    def expand_case(subject: SupportsTracing, case: OperatorCase) -> list[OperatorCase]:
        return [replace(case, module=module) for module in get_discovery(subject).example.operators]

    def explain_case(subject: SupportsTracing, case: OperatorCase) -> Diagnosis | None:
        if diagnose is None or case.module is None:
            return None
        probe = get_case_probe(get_discovery(subject), case.grid, case.module)
        diagnosis = diagnose(probe)
        return diagnosis and replace(diagnosis, message=f"{describe_context(probe)}: {diagnosis.message}")

    return Claim(
        id=f"model.{name}",
        family=Family.OPERATOR_LAWS,
        kind="agreement",
        source="The definition of a spectral operator",
        statement=statement,
        hypotheses=hypotheses,
        check=check_case,
        needs=NEEDS,
        pinned=tuple(map(OperatorCase, grids)),
        cause=cause,
        explain=explain_case,
        expand=expand_case,
    )


def get_case_probe(discovery: Discovery, grid: GridName, module: str) -> OperatorProbe:
    """Return the probe of a case. It has the trained weights, unless they are zero."""
    trace = discovery.require_trace(grid)
    probe = discovery.get_probe(trace, module)
    return probe if probe.gain else discovery.get_probe(trace, module, is_perturbed=True)


def holds_base_window(discovery: Discovery, probe: OperatorProbe) -> bool:
    """Return whether the grids of `probe` resolve every mode that its operator passes on the base grid."""
    reference = get_case_probe(discovery, "base", probe.operator.name)
    return bool(fourier.is_resolved(reference.modes[reference.window], probe.common_grid).all())


def require_linear_probe(discovery: Discovery, grid: GridName, module: str) -> OperatorProbe:
    """Return the probe of a case, or skip the case if the operator is not linear or is zero."""
    operator = discovery.example.operators.get(module)
    if operator is not None and operator.nonlinearity is not None:
        design = DesignKind.FOURIER_NONLINEARITY.value
        raise NotImplementedError(f"{operator} has {design} ({operator.nonlinearity.name})")
    probe = get_case_probe(discovery, grid, module)
    if not probe.gain:
        raise NotImplementedError(f"{probe.operator} is zero")
    return probe


def compare_with_multiplier(probe: OperatorProbe) -> Inequality:
    """Compare the output for noise with the prediction of the multiplier, also if the operator resizes."""
    if not probe.operator.is_resizing:
        return invariants.compare_with_multiplier(probe)
    x = probe.sample_masked_noise(probe.is_resolved)
    spectrum = fourier.compute_coefficients(x)
    modes = probe.modes[probe.is_resolved]
    expected = multiplier_laws.apply_multiplier(probe.measure_multiplier(), spectrum, modes, probe.operator.output_grid)
    return probe.compare_spectra("resized noise against the multiplier", probe.compute_spectrum(x), expected)


def require_multiplier(probe: OperatorProbe) -> None:
    """Skip the case if a linear operator is not diagonal, so that this fault is not reported as another."""
    if probe.operator.nonlinearity is None and not compare_with_multiplier(probe).holds:
        raise NotImplementedError(f"{probe.operator} is no convolution, which model.diagonal or model.resizing reports")


def describe_context(probe: OperatorProbe) -> str:
    """Return the operator and its grid, with the grid of the model's input if that differs."""
    operator = probe.operator
    context = f"{operator}, on {format_grid(operator.grid)}"
    if operator.is_resizing:
        context += f" resized to {format_grid(operator.output_grid)}"
    return context if operator.grid == probe.trace.grid else f"{context} (input of {format_grid(probe.trace.grid)})"
