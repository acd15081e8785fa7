"""Checks a change of the mode count of an existing layer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from fnocheck.core.arrays import Array, Shape

from .. import fourier, multiplier_laws
from ..engine.measurements import Inequality
from ..engine.protocols.layer_operations import SupportsGetNModes, SupportsSetNModes
from .cases import LayerCase
from .grid_probe import GridProbe
from .module_operations import derive_probe
from .windows import Window


@dataclass(frozen=True)
class ModeCountCase(LayerCase):
    """A layer whose mode count is reduced to `new_n_modes`."""

    new_n_modes: Shape = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        pairs = zip(self.new_n_modes, self.n_modes, strict=False)
        if len(self.new_n_modes) != len(self.n_modes) or not all(1 <= new <= old for new, old in pairs):
            raise ValueError(f"new_n_modes must be from 1 to {self.n_modes} on each axis, got {self.new_n_modes}")


_SIZES: tuple[tuple[Shape, Shape, tuple[int, int], list[Shape]], ...] = (
    ((8,), (16,), (1, 1), [(8,), (7,), (6,), (3,), (2,), (1,)]),
    ((7,), (12,), (2, 2), [(7,), (6,), (5,), (2,)]),
    ((6, 6), (8, 10), (1, 1), [(6, 6), (5, 6), (3, 6), (4, 6), (6, 5), (6, 2), (3, 3), (4, 4)]),
    ((5, 7), (10, 9), (2, 2), [(4, 7), (3, 7), (5, 4), (3, 3), (2, 2)]),
    ((7, 4), (8, 8), (2, 3), [(5, 3), (4, 4)]),
    ((4, 5, 4), (6, 8, 6), (2, 2), [(3, 5, 4), (4, 3, 4), (4, 4, 3), (2, 2, 2)]),
    ((4, 3, 4, 3), (6, 4, 6, 4), (1, 1), [(3, 3, 4, 3), (2, 2, 3, 1)]),
)

CASES = tuple(
    ModeCountCase(n_modes, grid, complex_data, *channels, seed=index, new_n_modes=new_n_modes)
    for index, (n_modes, grid, channels, targets) in enumerate(_SIZES)
    for new_n_modes in targets
    for complex_data in (False, True)
)
"""Each change of parity on each axis, on grids that resolve the window."""

TRAITS = {
    "an even count becomes odd": "any((n_modes % 2 == 0) & (new_n_modes % 2 == 1))",
    "an even count becomes odd on an axis before the last": (
        "any((n_modes[:-1] % 2 == 0) & (new_n_modes[:-1] % 2 == 1))"
    ),
    "an odd count becomes even": "any((n_modes % 2 == 1) & (new_n_modes % 2 == 0))",
}


def check_reduction(probe: GridProbe) -> Iterator[Inequality]:
    """Check that a smaller mode count only removes modes, and that the original count restores them."""
    case = cast(ModeCountCase, probe.case)
    subject = cast(SupportsSetNModes, probe.subject)
    original = probe.measure_multiplier()
    tolerance = 2 * probe.compute_tolerance(per_mode=True)  # `set_n_modes` may modify the layer, so this comes first
    change = f"n_modes {fourier.format_mode(case.n_modes)} → {fourier.format_mode(case.new_n_modes)}"
    reduced_probe = derive_probe(probe, subject.set_n_modes(probe.layer, case.new_n_modes))
    reduced = reduced_probe.measure_multiplier()
    window = replace(probe.mode_window, n_modes=case.new_n_modes)
    # Outside the box, the multiplier of a cross is a sum that loses a term.
    is_in_box = Window("box", case.new_n_modes, case.complex_data).select_modes(probe.modes, with_edges=False)
    is_retained = is_in_box & window.select_modes(probe.modes, with_edges=False)
    yield _compare_bins(f"after {change}, the change of the weight of", (reduced - original) * is_retained, tolerance)
    is_removed = probe.find_stopband(window)
    yield _compare_bins(f"after {change}, the weight of the removed", reduced * is_removed, tolerance)
    restored = derive_probe(probe, subject.set_n_modes(reduced_probe.layer, case.n_modes)).measure_multiplier()
    yield _compare_bins(f"after {change} and back, the change of the weight of", restored - original, tolerance)


def check_round_trip(probe: GridProbe) -> Iterator[Inequality]:
    """Check that assigning a layer its own mode count changes nothing."""
    original = probe.measure_multiplier()
    tolerance = 2 * probe.compute_tolerance(per_mode=True)
    n_modes = tuple(cast(SupportsGetNModes, probe.subject).get_n_modes(probe.layer))
    assigned_probe = derive_probe(probe, cast(SupportsSetNModes, probe.subject).set_n_modes(probe.layer, n_modes))
    label = f"a layer with n_modes {probe.case.n_modes} reports {n_modes}; on setting that, the change of the weight of"
    yield _compare_bins(label, assigned_probe.measure_multiplier() - original, tolerance)


def _compare_bins(label: str, difference: Array, tolerance: float) -> Inequality:
    """Bound `difference`, (channels_out, channels_in, *grid), and name the lowest mode with a large error."""
    errors = np.abs(difference).max(axis=(0, 1))
    mode = multiplier_laws.find_violating_mode(errors, tolerance, max_ratio=16)
    return Inequality(f"{label} mode {fourier.format_mode(mode)}", float(errors[mode]), tolerance)
