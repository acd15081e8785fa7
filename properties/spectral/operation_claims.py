"""The claims that the optional methods of a subject with `spectral_layer` enable."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from hypothesis import strategies as st

from fnocheck.core.causes import Cause

from ..engine.batches import BATCH_SIZES
from ..engine.claim import Claim
from ..engine.measurements import Diagnosis, Inequality
from ..engine.protocols.layers import SupportsSpectralLayer
from ..families import Family
from . import batches, cases, compilation, diagnosis, mode_count, module_operations, traits
from .cases import LayerCase
from .claim_factory import create_layer_claim
from .diagnosis import LayerCheck
from .grid_probe import GridProbe
from .probe import Probe

_ALL_BATCH_SIZES_CASES = tuple(
    LayerCase((3,) * dim, (side,) * dim, complex_data, 2, 2, out_shape)
    for dim, side in ((1, 8), (2, 8), (3, 4), (4, 4))
    for complex_data in (False, True)
    for out_shape in ((None, (2 * side,) * dim) if dim < 4 else (None,))
)
_SAMPLED_CASES = (
    *cases.SAMPLED_CASES,
    *cases.FOUR_DIMENSIONAL_CASES[4:6],
    *cases.FOUR_DIMENSIONAL_RESIZING_CASES[:2],
)
_LARGE_CUDA_CASES = tuple(
    LayerCase(n_modes, grid, complex_data, 2, 2)
    for size in (2**13, 2**14)
    for n_modes, grid in (((9,), (size,)), ((4, 5), (4, size // 4)), ((5, 5), (128, size // 128)))
    for complex_data in (False, True)
)


def _create_claim(
    name: str, check: LayerCheck, cause: Cause, methods: tuple[str, ...], statement: str, **overrides: Any
) -> Claim:
    """Return the claim spectral.`name`, which needs `methods` in addition to `spectral_layer`."""
    defaults: dict[str, Any] = {
        "family": Family.MODULE_OPERATIONS,
        "needs": ("spectral_layer", *methods),
        "nonlinear_check": check,
        "pinned": _SAMPLED_CASES,
        "strategy": st.one_of(cases.draw_layer(), cases.draw_layer(resized=True)),
        "effort": 0.25,
        "explain": partial(diagnosis.diagnose_independent_check, check),
    }
    return create_layer_claim(name, check, cause, statement, **defaults | overrides)


def _check_batches(probe: Probe) -> Iterable[Inequality]:
    if probe.case in _ALL_BATCH_SIZES_CASES:
        return batches.check_batches(probe, BATCH_SIZES, sample_count=8)
    batch_sizes = dict.fromkeys([2, 3, *(max(2, channel_count) for channel_count in probe.case.channels)])
    return batches.check_batches(probe, batch_sizes, sample_count=3)


def _diagnose_cast(subject: SupportsSpectralLayer, case: LayerCase) -> Diagnosis | None:
    """Attribute the failure to precision if the cast passes under the relaxed tolerance."""
    if diagnosis.find_first_violation(module_operations.check_cast(Probe(subject, case, relaxed=True))):
        return None
    violation = diagnosis.find_first_violation(module_operations.check_cast(Probe(subject, case)))
    return Diagnosis(Cause.PRECISION, str(violation))


def _check_compilation(subject: SupportsSpectralLayer, case: LayerCase) -> Iterable[Inequality]:
    return compilation.check_compilation(GridProbe(subject, compilation.select_supported_case(subject, case)))


def _diagnose_compilation(subject: SupportsSpectralLayer, case: LayerCase) -> Diagnosis | None:
    supported_case = compilation.select_supported_case(subject, case)
    return diagnosis.diagnose_independent_check(compilation.check_compilation, subject, supported_case)


def _check_reduction(subject: SupportsSpectralLayer, case: mode_count.ModeCountCase) -> Iterable[Inequality]:
    probe = GridProbe(subject, case)
    probe.require_linearity()
    return mode_count.check_reduction(probe)


batch = _create_claim(
    "batch",
    _check_batches,
    Cause.BATCH,
    (),
    "Each sample of a batch gets the output that it gets alone, also on resizing: at every batch size from 2 to 20, "
    "and on both sides of each power of two up to 256.",
    hypotheses="The layer has `apply_batch`, as those of TorchLayers do.",
    pinned=(*_ALL_BATCH_SIZES_CASES, *_SAMPLED_CASES),
    explain=None,
)
input_gradient = _create_claim(
    "input_gradient",
    module_operations.check_input_gradient,
    Cause.GRADIENT,
    ("input_gradient",),
    "The gradient in the input is the adjoint of the layer: for noise, and for the cosine and the sine of each mode.",
    nonlinear_check=None,
)
weight_gradient = _create_claim(
    "weight_gradient",
    module_operations.check_weight_gradient,
    Cause.GRADIENT,
    ("weight_gradient",),
    "The derivative along the weights of a second layer is the output of that layer, mode by mode.",
    hypotheses="The output is linear in the weights. Factorised weights are unsupported.",
    nonlinear_check=None,
)
save_load = _create_claim(
    "save_load",
    module_operations.check_save_load,
    Cause.STATE,
    ("save_layer", "load_layer"),
    "A layer that loads the saved weights of another has that one's output, also if it has been called before.",
)
cast = _create_claim(
    "cast",
    module_operations.check_cast,
    Cause.CAST,
    ("cast_layer",),
    "A cast to the other precision and back keeps the operator, and after each the rounding is that of the new dtype.",
    explain=_diagnose_cast,
)
autocast = _create_claim(
    "autocast",
    module_operations.check_autocast,
    Cause.AUTOCAST,
    ("autocast_layer",),
    "Under autocast, with an input in bfloat16, the layer returns its float32 output up to the rounding of bfloat16.",
    hypotheses="A subclass of TorchLayers sets supports_autocast.",
    precision="float32",
    explain=None,
)
reduced_mode_count = replace(
    _create_claim(
        "set_n_modes",
        mode_count.check_reduction,
        Cause.MODE_COUNT,
        ("set_n_modes",),
        "Reducing the mode count of a layer removes the modes outside the new window, and each remaining mode keeps "
        "its weights. Setting the original count restores the layer.",
        pinned=mode_count.CASES,
        traits=traits.TRAITS | mode_count.TRAITS,
        strategy=None,
        simpler=None,
    ),
    check=_check_reduction,
)
reported_mode_count = _create_claim(
    "get_n_modes",
    mode_count.check_round_trip,
    Cause.MODE_COUNT,
    ("set_n_modes", "get_n_modes"),
    "Assigning a layer the mode count that it reports does not change it.",
    nonlinear_check=None,
    pinned=tuple(dict.fromkeys(LayerCase(case.n_modes, case.grid, case.complex_data) for case in mode_count.CASES)),
    strategy=None,
)
cuda_device = _create_claim(
    "cuda_device",
    module_operations.check_device_move,
    Cause.DEVICE,
    ("move_layer",),
    "The layer has the same output on CUDA as on the CPU, also at 2¹³ and 2¹⁴ points, where the inverse real transform "
    "of cuFFT requires a Hermitian spectrum.",
    pinned=(*_SAMPLED_CASES, *_LARGE_CUDA_CASES),
    cuda=True,
)
compiled = replace(
    _create_claim(
        "compile",
        compilation.check_compilation,
        Cause.COMPILED,
        ("compile_layer",),
        "The compiled layer has the eager one's output and gradient, also where resizing pads the spectrum.",
        hypotheses="If the subject does not support a case, the first similar one that it supports is compiled. If "
        "nothing is compiled, the claim is not run.",
        pinned=(LayerCase((3, 4), (5, 6), False, 2, 3, (8, 9)), LayerCase((5,), (8,), True, 2, 2)),
        strategy=None,
        simpler=None,
        precision="any",
        profile="ci",
        explain=_diagnose_compilation,
    ),
    check=_check_compilation,
)
