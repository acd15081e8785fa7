"""A text chart of the modes that a layer passes, beside those that it must pass."""

import numpy as np

from ..engine.measurements import Array
from ..fourier import Mode
from .grid_probe import GridProbe

MAX_CHART_FREQUENCY = 8


def format_mode_chart(probe: GridProbe, is_nonzero: Array) -> str:
    """Return the chart of the mask `is_nonzero`, (*grid), in the plane of the first two axes. Axis 0 is vertical."""
    dim = len(probe.case.grid)
    frequencies = []
    for mode_count, side in zip(probe.case.n_modes, probe.case.grid, strict=True):
        max_frequency = min(mode_count // 2 + 2, MAX_CHART_FREQUENCY)
        frequencies.append(range(-min(max_frequency, side // 2), min(max_frequency, (side - 1) // 2) + 1))
    modes_by_row: dict[object, list[Mode]]
    if dim == 1:
        modes_by_row = {"": [(k,) for k in frequencies[0]]}
    else:
        modes_by_row = {j: [(j, k, 0, 0)[:dim] for k in frequencies[1]] for j in frequencies[0]}
    actual = np.where(is_nonzero, "#", ".")
    expected = np.where(probe.passband, "#", np.where(probe.stopband, ".", "?"))
    header = "".join(f"{k:3}" for k in frequencies[0 if dim == 1 else 1])
    lines = [f"{'':5}{'passed':{len(header) + 4}}expected (? is a convention)", f"{'':3}{header}    {header}"]
    for row_label, modes in modes_by_row.items():
        panels = ["".join(f"{symbols[mode]:>3}" for mode in modes) for symbols in (actual, expected)]
        lines.append(f"{row_label:>3}{'    '.join(panels)}")
    return "\n".join(lines)
