"""The claims about `whole_model`, which is not linear: equivariance and independence of the resolution."""

from collections.abc import Iterator
from functools import partial

from fnocheck.core.causes import Cause

from ..engine.batches import BATCH_SIZES, compare_batches
from ..engine.claim import Claim
from ..engine.measurements import Inequality
from ..engine.protocols.layers import SupportsWholeModel
from ..families import Family
from ..fourier import compute_rms
from . import batches, diagnosis, invariants, traits
from .cases import LayerCase
from .model_probe import ModelProbe

REFINEMENT_FACTOR = 8
"""Convergence is measured on a grid with this many times the case's points on axis 0."""

_ALL_BATCH_SIZES_GRIDS = ((8,), (6, 8), (4, 4, 4))
_RESOLVED_CASES = tuple(
    LayerCase(n_modes, grid, complex_data, *channels)
    for n_modes, grids, channels in (
        ((5,), [(8,), (9,)], (1, 1)),
        ((3, 4), [(6, 8), (7, 6), (6, 7), (5, 5)], (2, 1)),
        ((3, 3, 3), [(4, 4, 4), (4, 5, 6)], (1, 2)),
    )
    for grid in grids
    for complex_data in (False, True)
)


def _check_equivariance(subject: SupportsWholeModel, case: LayerCase) -> Iterator[Inequality]:
    model = ModelProbe(subject, case)
    model.require_linearity()
    x = model.create_rough_field()
    tolerance = model.measure_tolerance(x)
    for label, actual, expected in invariants.apply_shifts(model, x):
        yield Inequality(label, compute_rms(actual - expected), tolerance)
    if model.has_batches:
        samples = [model.calibration.amplitude * sample for sample in batches.create_samples(model, 5)]
        outputs = [model.apply(sample) for sample in samples]
        batch_tolerance = max(tolerance, model.measure_tolerance(samples[0]))
        batch_sizes = BATCH_SIZES if case.grid in _ALL_BATCH_SIZES_GRIDS else (2, 3)
        yield from compare_batches(
            subject, model.apply_batch, samples, outputs, batch_sizes, batch_tolerance, compute_rms
        )
    model.require_signal(tolerance)


def _check_resolution(subject: SupportsWholeModel, case: LayerCase) -> Iterator[Inequality]:
    model = ModelProbe(subject, case)
    model.require_linearity()
    for axis in range(len(case.grid)):
        yield from _check_constant_axis(model, axis)
    yield from _check_convergence(model)


def _check_constant_axis(model: ModelProbe, axis: int) -> Iterator[Inequality]:
    """Check that the output does not depend on the number of points on `axis`, along which the input is constant."""
    grid = model.case.grid
    varying_axes = range(1, len(grid)) if axis == 0 else range(axis)
    coarse_input = model.create_smooth_field(grid, varying_axes)
    expected = model.apply(coarse_input).take([0], axis + 1)
    coarse_tolerance = model.measure_tolerance(coarse_input)
    for side in (grid[axis] + 1, 2 * grid[axis]):
        x = model.create_smooth_field((*grid[:axis], side, *grid[axis + 1 :]), varying_axes)
        error = compute_rms(model.apply(x) - expected)
        # The tolerance on the finer grid costs eight calls, so it is measured only if the result depends on it.
        tolerance = coarse_tolerance if error <= coarse_tolerance else max(coarse_tolerance, model.measure_tolerance(x))
        label = f"{side} points instead of {grid[axis]} on axis {axis}, along which the input is constant"
        yield Inequality(label, error, tolerance)


def _check_convergence(model: ModelProbe) -> Iterator[Inequality]:
    """Check that doubling axis 0 changes the output at most half as much on a fine grid as on a coarse one."""
    grid = model.case.grid
    inputs = {
        factor: model.create_smooth_field((factor * grid[0], *grid[1:]), range(len(grid)))
        for factor in (1, 2, 4, REFINEMENT_FACTOR, 2 * REFINEMENT_FACTOR)
    }
    outputs = {factor: model.apply(x) for factor, x in inputs.items()}
    changes = {
        factor: compute_rms(outputs[factor] - outputs[2 * factor][:, ::2]) for factor in (1, 2, REFINEMENT_FACTOR)
    }
    label = f"the change on doubling axis 0, from {REFINEMENT_FACTOR} times its points"
    tolerance = model.measure_tolerance(inputs[2 * REFINEMENT_FACTOR])
    yield Inequality(label, changes[REFINEMENT_FACTOR], max(changes[1], changes[2]) / 2, tolerance)
    model.require_signal(model.measure_tolerance(inputs[1]))


_create_claim = partial(
    Claim,
    family=Family.MODELS,
    kind="agreement",
    source="The definition of a Fourier neural operator",
    hypotheses="The model has no positional embedding and no padding, and the grid resolves its modes. A case is "
    "inconclusive unless the response of the spectral path is 8 times the tolerance.",
    needs=("whole_model",),
    pinned=_RESOLVED_CASES,
    cause=Cause.MODEL,
    explain=diagnosis.diagnose_model,
    traits=traits.TRAITS,
)

equivariance = _create_claim(
    id="spectral.model_equivariance",
    statement="A shift of the input along any axis causes the same shift of the model's output, and each sample of a "
    "batch gets the output that it gets alone. The model has a spectral path.",
    check=_check_equivariance,
)
resolution = _create_claim(
    id="spectral.model_resolution",
    statement="The output does not change with the number of points on an axis along which the input is constant. For "
    "a smooth input it converges as the grid is refined.",
    check=_check_resolution,
)
