"""A probe that knows which modes a layer on a grid must pass, and predicts its output on other grids."""

from collections.abc import Callable
from functools import cached_property
from math import ceil, prod
from typing import Any

import numpy as np

from fnocheck.core.arrays import Shape

from .. import fourier, multiplier_laws
from ..engine.interface import get_declarations
from ..engine.measurements import Array, sup
from ..engine.protocols.layers import SupportsSpectralLayer
from ..engine.unsupported import suppress_unsupported
from .cases import LayerCase
from .channel_mixing import build_connections
from .probe import Probe
from .windows import Window


class GridProbe(Probe):
    """A probe of `spectral_layer`. It skips a case that the subject's declarations exclude.

    Attributes:
        mode_window: the declared window, for the case's `n_modes`.
        connections: the declared pairs of connected channels, (channels_out, channels_in).
    """

    subject: SupportsSpectralLayer
    case: LayerCase

    def __init__(self, subject: SupportsSpectralLayer, case: LayerCase, **options: Any) -> None:
        declarations = get_declarations(subject)
        self.case = case
        self.mode_window = Window(declarations.mode_window, case.n_modes, case.complex_data)
        self.connections = build_connections(declarations.channel_mixing, *case.channels)
        if not self.mode_window.is_box and not self.passband.any():
            raise NotImplementedError("the grid resolves no mode of the declared mode_window")
        super().__init__(subject, case, **options)
        # A pinned absence of a bias saves the call that measures it. A layer that has one then fails the claims.
        if self.merges_calls and self.is_linear and (getattr(subject, "conventions", None) or {}).get("bias") is False:
            self.scale = 1
            self.bias = np.zeros((case.channels_out, *[1] * len(case.grid)))

    def _call_layer(self, function: Callable[..., Any], x: Array, out_shape: Shape | None = None) -> Array:
        if not self.declarations.supports_small_grids:
            grid = x.shape[-len(self.case.grid) :]
            if np.less(np.minimum(grid, out_shape or grid), self.mode_window.min_grid).any():
                raise NotImplementedError("the grid cannot hold the window, and supports_small_grids is False")
        return super()._call_layer(function, x, out_shape)

    @cached_property
    def passband(self) -> Array:
        """The mask, (*grid), of the bins that must pass: resolved, and in the window under every convention."""
        is_in_window = self.mode_window.select_modes(self.modes, with_edges=False)
        return np.asarray(is_in_window & fourier.is_resolved(self.modes, self.case.grid))

    @cached_property
    def stopband(self) -> Array:
        """The mask, (*grid), of the bins that must not pass."""
        return self.find_stopband(self.mode_window)

    def find_stopband(self, window: Window) -> Array:
        """Return the mask, (*grid), of the bins that hold no mode of `window` and no alias of one."""
        return ~fourier.build_bin_mask(window.list_modes(self.case.grid), self.case.grid)

    @cached_property
    def window(self) -> Array:
        """Every mode that passes under some convention, (count, d)."""
        return self.mode_window.list_modes(self.case.grid)

    @cached_property
    def is_window_resolved(self) -> bool:
        return bool(fourier.is_resolved(self.window, self.case.grid).all())

    @cached_property
    def resolving_grid(self) -> Shape | None:
        """A second grid that resolves the window, or None if the subject supports none of four candidates."""
        min_sides = (2 * np.abs(self.window).max(axis=0) + 1).tolist()
        power_of_two = max(4, 2 ** max(min_sides).bit_length())
        square_grids = [(side,) * len(min_sides) for side in (power_of_two, 2 * power_of_two)]
        padded_grids = [tuple(side + padding for side in min_sides) for padding in (2, 3)]
        for grid in (*square_grids, *padded_grids):
            if grid != self.case.grid:
                with suppress_unsupported(self.subject):
                    self.measure_multiplier(grid)
                    return grid
        return None

    @property
    def reference_grid(self) -> Shape:
        """The grid whose multiplier predicts a resized output: the case's grid, if that resolves the window."""
        return self.case.grid if self.is_window_resolved else self.resolving_grid or self.case.grid

    @cached_property
    def gain(self) -> float:
        """`Probe.gain`, enlarged where modes share a bin: their weights may cancel, but their rounding errors add."""
        if not self.is_linear or self.is_window_resolved or self.resolving_grid is None:
            return super().gain
        counts = np.maximum(self.case.n_modes, 2 * np.array(self.mode_window.max_frequencies))
        alias_count = prod(ceil((count + 1) / side) for count, side in zip(counts, self.case.grid, strict=True))
        unaliased_gain = sup(np.abs(self.measure_multiplier(self.resolving_grid)).sum(axis=1))
        return max(super().gain, alias_count * unaliased_gain)

    def find_nearest_prediction(self, actual: Array, x: Array, reference_grid: Shape) -> Array:
        """Return the output spectrum for `x` under the convention that is nearest to the spectrum `actual`.

        A mode of the window that the input grid does not resolve is dropped, or reads the bin of its alias. A mode
        that the output grid does not resolve is dropped, or is added to the bin of its alias.
        """
        input_mask = fourier.is_resolved(self.window, self.case.grid)
        output_mask = fourier.is_resolved(self.window, actual.shape[1:])
        masks = (input_mask & output_mask, input_mask, output_mask, np.ones_like(input_mask))
        windows = {mask.tobytes(): self.window[mask] for mask in masks}.values()
        multiplier = self.measure_multiplier(reference_grid)
        return multiplier_laws.predict_across_grids(multiplier, fourier.compute_coefficients(x), actual, windows)

    def find_non_nyquist_bins(self, out_shape: Shape) -> Array:
        """Return the mask, (*grid), of the bins that are a Nyquist mode of neither the input nor `out_shape`."""
        doubled_frequencies = 2 * np.abs(self.modes)
        return np.asarray(((doubled_frequencies != self.case.grid) & (doubled_frequencies != out_shape)).all(axis=-1))
