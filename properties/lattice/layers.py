"""A third-party subject's `lattice_layer`, which holds its own weights. It is probed like a spectral layer in 1D."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from .. import fourier
from ..engine.batches import BATCH_SIZES
from ..engine.claim import Claim
from ..engine.interface import call
from ..engine.measurements import Diagnosis, Equality, Inequality, sup
from ..engine.protocols.lattices import SupportsLatticeLayer
from ..engine.protocols.layer_operations import SupportsSerialization
from ..engine.protocols.layers import LayerFunction
from ..families import Family
from ..fourier import format_mode
from ..spectral import batches, diagnosis, invariants, module_operations
from ..spectral.diagnosis import PointMeasurement
from ..spectral.probe import Probe
from . import sums
from .cases import CROSS_33, PAPER, Box, list_modes


@dataclass(frozen=True)
class LatticeLayerCase(sums.LatticeSumCase):
    """A layer on symmetric modes, which do not collide with `points` or `out_shape` points, or a multiple of them."""

    complex_data: bool = False
    out_shape: tuple[int] | None = None

    @property
    def grid(self) -> tuple[int]:
        return (self.points,)

    def create_layer(self, subject: SupportsLatticeLayer, seed: int) -> LayerFunction:
        arguments = np.array(self.z), self.points, np.array(self.modes), *self.channels, self.complex_data, seed
        return call(subject, subject.lattice_layer, *arguments)

    def describe_bin(self, index: tuple[int, ...], grid: tuple[int, ...]) -> str:
        modes = dict(zip(self.compute_bins(grid[0]).tolist(), self.modes, strict=True))
        bin_index = index[0] % grid[0]
        return f"mode {format_mode(modes[bin_index])}" if bin_index in modes else f"bin {bin_index}"


class _LatticeProbe(Probe):
    subject: SupportsLatticeLayer
    case: LatticeLayerCase


def _check_modes(probe: _LatticeProbe) -> Iterator[PointMeasurement]:
    case = probe.case
    is_in_index_set = np.isin(np.arange(probe.case.points), probe.case.compute_bins())
    yield from invariants.check_linearity(probe)
    yield from invariants.check_diagonality(probe)
    zero_modes = [
        case.describe_bin(mode, case.grid)
        for mode in fourier.list_modes_by_frequency(invariants.find_zero_modes(probe, is_in_index_set))
    ]
    yield Equality("the modes whose multiplier is 0", zero_modes[:4], [])
    yield Inequality(
        "the multiplier outside the index set",
        sup(probe.measure_multiplier() * ~is_in_index_set),
        probe.compute_tolerance(per_mode=True),
    )


def _compare_multipliers(
    probe: _LatticeProbe, other_probe: Probe, case: LatticeLayerCase, points: int, output_points: int | None
) -> Iterator[Inequality]:
    """Check, mode by mode, that `other_probe` applies the multipliers that `probe` has on its own lattice.

    `other_probe` maps the lattice of `case.z` with `points` points to the one with `output_points` points. If
    `output_points` is None, the output is on the input's lattice.
    """
    output_grid = (output_points or points,)
    input_waves = fourier.build_waves(case.compute_bins(points), (points,))
    output_waves = fourier.build_waves(case.compute_bins(*output_grid), output_grid)
    factors = probe.measure_multiplier()[:, :, probe.case.compute_bins()].sum(axis=1).T
    tolerance = 2 * probe.compute_tolerance(1, output_grid, per_mode=True)
    inputs = list(input_waves[:, None].repeat(case.channels_in, axis=1))
    responses = other_probe.compute_responses(inputs, output_grid if output_points else None)
    for mode, factor, wave, response in zip(case.modes, factors, output_waves, responses, strict=True):
        label = f"mode {format_mode(mode)} from {points} to {output_grid[0]} points"
        yield Inequality(label, sup(response - np.multiply.outer(factor, wave)), tolerance)


def _check_resizing(probe: _LatticeProbe) -> Iterator[Inequality]:
    return _compare_multipliers(
        probe, probe, probe.case, probe.case.points, (probe.case.out_shape or probe.case.grid)[0]
    )


def _is_rejected(action: Callable[[], object]) -> bool:
    """Return whether `action` raises an exception other than ViolationError."""
    try:
        action()
    except ViolationError:  # the subject returned an output, but of the wrong shape
        return False
    except Exception:
        return True
    return False


def _check_length(probe: _LatticeProbe) -> Iterator[PointMeasurement]:
    yield invariants.compare_with_multiplier(probe)  # an input of the layer's own length must be accepted
    for points in (2 * probe.case.points, 3 * probe.case.points):
        x = probe.sample_noise((points,))
        if not _is_rejected(partial(probe.apply, x)):
            yield from _compare_multipliers(probe, probe, probe.case, points, None)


def _check_save_load(probe: _LatticeProbe) -> Iterator[PointMeasurement]:
    yield from module_operations.check_save_load(probe)
    subject = cast(SupportsSerialization, probe.subject)
    case = replace(probe.case, z=probe.case.z[::-1] if probe.case.dim > 1 else (probe.case.points - 1,))
    other_layer = case.create_layer(probe.subject, case.seed + 1)
    state = subject.save_layer(probe.layer)
    loaded_layers = []
    if not _is_rejected(lambda: loaded_layers.append(subject.load_layer(other_layer, state))):
        for measurement in _compare_multipliers(
            probe, Probe(subject, case, layer=loaded_layers[0]), case, case.points, None
        ):
            yield replace(measurement, label=f"loaded under z = {format_mode(case.z)}, {measurement.label}")


def _check_batches(probe: _LatticeProbe) -> Iterator[Inequality]:
    return batches.check_batches(probe, BATCH_SIZES, sample_count=5)


def _diagnose_failure(
    check_probe: Callable[[_LatticeProbe], Iterable[PointMeasurement]],
    subject: SupportsLatticeLayer,
    case: LatticeLayerCase,
) -> Diagnosis | None:
    probe = diagnosis.select_tolerance_mode(_LatticeProbe(subject, case))
    if probe.relaxed and not diagnosis.find_first_violation(check_probe(probe)):
        return diagnosis.diagnose_precision(_LatticeProbe(subject, case))
    violation = diagnosis.find_first_violation(_check_modes(probe))
    if violation:
        misplaced_mode = diagnosis.find_misplaced_mode(probe)
        return Diagnosis(Cause.SUMS, misplaced_mode[1] if misplaced_mode else diagnosis.format_violation(violation))
    return None


_LAYERS = tuple(
    LatticeLayerCase(z, points, modes, *channels, complex_data=complex_data)
    for z, points, modes, channels in (
        ((1,), 7, list_modes(Box(1, 2)), (1, 1)),
        ((1, 3), 8, ((0, -1), (0, 0), (0, 1)), (1, 1)),
        ((1, 5), 8, ((-1, 0), (0, -1), (0, 0), (0, 1), (1, 0)), (2, 2)),
        ((1, 5), 17, list_modes(Box(2, 1)), (2, 3)),
        ((1, 13), 34, list_modes(CROSS_33), (2, 1)),
        ((1, 721), 128, list_modes(CROSS_33), (1, 2)),
        ((1, 3, 9), 31, list_modes(Box(3, 1)), (3, 2)),
    )
    for complex_data in (False, True)
)


def _create_claim(
    name: str,
    check_probe: Callable[[_LatticeProbe], Iterable[PointMeasurement]],
    cause: Cause,
    statement: str,
    *needs: str,
    pinned: tuple[LatticeLayerCase, ...] = _LAYERS,
) -> Claim:
    def check(subject: SupportsLatticeLayer, case: LatticeLayerCase) -> Iterable[PointMeasurement]:
        return check_probe(_LatticeProbe(subject, case))

    return Claim(
        id=f"lattice.layer_{name}",
        family=Family.DEFINITION,
        kind="agreement",
        source=f"{PAPER}, (9) and (12)",
        statement=statement,
        hypotheses="The weights are random, and no two modes collide.",
        needs=("lattice_layer", *needs),
        check=check,
        cause=cause,
        explain=partial(_diagnose_failure, check_probe),
        traits={"the data are real": "not complex_data", "the data are complex": "complex_data"} | sums.TRAITS,
        pinned=pinned,
    )


modes = _create_claim(
    "modes",
    _check_modes,
    Cause.SUMS,
    "For real and complex data the layer is linear and diagonal, and its multiplier is non-zero exactly on its modes.",
)
resizing = _create_claim(
    "resizing",
    _check_resizing,
    Cause.RESIZE,
    "On a finer or a coarser lattice of the same z, each mode keeps its weights, also where a real FFT stores its "
    "conjugate on only one of the two lattices.",
    pinned=(
        *(replace(case, out_shape=(factor * case.points,)) for case in _LAYERS for factor in (2, 3)),
        *(replace(case, points=2 * case.points, out_shape=(case.points,)) for case in _LAYERS),
    ),
)
batch = replace(
    _create_claim(
        "batch",
        _check_batches,
        Cause.BATCH,
        "If the layer has `apply_batch`, each sample of a batch gets the output that it gets alone.",
        pinned=(*_LAYERS, *(replace(case, out_shape=(2 * case.points,)) for case in _LAYERS[6:8])),
    ),
    explain=None,
)
length = _create_claim(
    "length",
    _check_length,
    Cause.LENGTH,
    "An input of another length is rejected with an error, or is interpreted on the lattice of that length.",
)
input_gradient = _create_claim(
    "input_gradient",
    module_operations.check_input_gradient,
    Cause.GRADIENT,
    "The gradient in the input is the adjoint of the layer, mode by mode, also where h and −h share a bin of a real "
    "FFT.",
    "input_gradient",
)
weight_gradient = _create_claim(
    "weight_gradient",
    module_operations.check_weight_gradient,
    Cause.GRADIENT,
    "The derivative along the weights of a second layer is the output of that layer, mode by mode.",
    "weight_gradient",
)
saved = _create_claim(
    "save_load",
    _check_save_load,
    Cause.STATE,
    "Saved weights give the same layer. Under another z they are rejected with an error, or each matrix "
    "remains assigned to its mode.",
    "save_layer",
    "load_layer",
)
