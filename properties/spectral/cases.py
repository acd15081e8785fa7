"""The layers and grids on which the spectral claims run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, product
from math import pi, prod
from typing import Any

from hypothesis import strategies as st

from fnocheck.core.arrays import Shape

from ..engine.interface import get_declarations
from ..engine.protocols.layers import LayerFunction, SupportsSpectralLayer
from ..engine.rounding import count_summation_roundings
from ..fourier import convert_index_to_mode, format_mode

MAX_VALUE_COUNT = 2**24
"""The limit on points × input channels × output channels."""


@dataclass(frozen=True)
class LayerCase:
    """The arguments of `spectral_layer`, the grid of the input and, for resizing, the grid of the output."""

    n_modes: Shape
    grid: Shape
    complex_data: bool = False
    channels_in: int = 1
    channels_out: int = 1
    out_shape: Shape | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        shapes = (self.n_modes, self.grid, self.out_shape or self.grid)
        if {len(shape) for shape in shapes} not in ({1}, {2}, {3}, {4}):
            raise ValueError(f"n_modes, grid and out_shape must have the same length of 1 to 4, got {shapes}")
        if min(map(min, shapes)) < 1:
            raise ValueError(f"the entries of n_modes, grid and out_shape must be positive, got {shapes}")
        if min(self.channels) < 1:
            raise ValueError(f"channels_in and channels_out must be positive, got {self.channels}")
        value_count = max(map(prod, shapes)) * prod(self.channels)
        if value_count > MAX_VALUE_COUNT:
            raise ValueError(f"points times channels may be at most {MAX_VALUE_COUNT}, got {value_count}")

    @property
    def channels(self) -> tuple[int, int]:
        return self.channels_in, self.channels_out

    def get_arguments(self, seed: int) -> tuple[Shape, int, int, bool, int]:
        """Return the arguments of `spectral_layer` and `whole_model`."""
        return self.n_modes, self.channels_in, self.channels_out, self.complex_data, seed

    def create_layer(self, subject: SupportsSpectralLayer, seed: int) -> LayerFunction:
        return subject.spectral_layer(*self.get_arguments(seed))

    def count_roundings(self, grid: Shape) -> float:
        """Return the roundings on a path through direct sums over points, channels and modes, and through two waves.

        A wave e_k carries the rounding of its phase, which is up to 2 pi |k_j| on axis j. A transform of up to 64
        points per axis may be a full matrix whose phases were not reduced modulo 2 pi.
        """
        term_counts = (prod(grid), 2 * self.channels_in, 2 * prod(self.n_modes))
        frequency_sum = sum(max(count, min(side, 64)) for count, side in zip(self.n_modes, grid, strict=True))
        return sum(map(count_summation_roundings, term_counts)) + 4 * pi * frequency_sum

    def describe_bin(self, index: tuple[int, ...], grid: Shape) -> str:
        return f"mode {format_mode(convert_index_to_mode(index, grid))}"


def shrink_case(case: LayerCase) -> Iterator[LayerCase]:
    """Yield the cases with one axis fewer or one smaller number. No axis changes its direction of resizing."""
    shapes: dict[str, Any] = {
        name: getattr(case, name) for name in ("grid", "out_shape", "n_modes") if getattr(case, name)
    }
    if len(case.grid) > 1:
        for axis in range(len(case.grid)):
            yield replace(case, **{name: shape[:axis] + shape[axis + 1 :] for name, shape in shapes.items()})
    for name, minimum in (("channels_in", 1), ("channels_out", 1), ("seed", 0)):
        current = getattr(case, name)
        for value in {minimum, current // 2, current - 1}:
            if minimum <= value < current:
                yield replace(case, **dict[str, Any]({name: value}))
    for name, shape in shapes.items():
        minimum = 1 if name == "n_modes" else 3
        for axis, size in enumerate(shape):
            for value in (size // 2, size - 2, size - 1):
                if value >= minimum:
                    smaller_case = replace(case, **dict[str, Any]({name: (*shape[:axis], value, *shape[axis + 1 :])}))
                    if _get_resizing_signs(smaller_case) == _get_resizing_signs(case):
                        yield smaller_case


def _get_resizing_signs(case: LayerCase) -> list[int]:
    """Return 1 for each axis that is upsampled, -1 for each that is downsampled, and 0 for the others."""
    sides = zip(case.grid, case.out_shape or case.grid, strict=True)
    return [(out_side > side) - (out_side < side) for side, out_side in sides]


_SMALL_SIZES_BY_DIM: tuple[tuple[list[Shape], list[Shape]], ...] = (
    ([(1,), (2,), (3,), (4,), (5,), (8,), (9,)], [(3,), (4,), (5,), (8,), (9,), (16,)]),
    (
        [(2, 2), (3, 3), (4, 4), (3, 5), (5, 4), (4, 3), (1, 3), (5, 1)],
        [(3, 4), (4, 3), (4, 4), (5, 5), (8, 8), (7, 10), (10, 6), (6, 9)],
    ),
    (
        [(3, 3, 3), (2, 3, 4), (5, 4, 3)],
        [(4, 4, 4), (5, 4, 6), (4, 5, 6), (6, 4, 5), (3, 5, 4), (5, 5, 5), (8, 8, 8)],
    ),
)
_LARGE_SIZES: tuple[tuple[Shape, Shape], ...] = (
    *(((count,), (side,)) for count, side in ((13, 50), (33, 97), (41, 128), (131, 256), (17, 1031))),
    ((17, 19), (32, 32)),
    ((5, 5), (64, 66)),
    ((35, 7), (41, 18)),
    ((7, 35), (12, 67)),
    ((7, 5, 9), (12, 9, 16)),
)
_SMALL_SIZES = [pair for mode_counts, grids in _SMALL_SIZES_BY_DIM for pair in product(mode_counts, grids)]
_CHANNEL_COUNTS = ((1, 1), (2, 3), (3, 2), (2, 2), (1, 1), (1, 2), (2, 1), (3, 3), (1, 1), (5, 4), (2, 2))

SINGLE_GRID_CASES = (
    *(
        LayerCase(n_modes, grid, complex_data, *channels, seed=index % 7)
        for index, (((n_modes, grid), complex_data), channels) in enumerate(
            zip(product([*_SMALL_SIZES, *_LARGE_SIZES], (False, True)), cycle(_CHANNEL_COUNTS))
        )
    ),
    LayerCase((5,), (8,), False, 17, 9),
    LayerCase((5,), (8,), True, 9, 33),
)
"""Both parities on each axis, grids that are not square, and fewer, as many and more modes than points."""


def _select_out_shapes(case_index: int, grid: Shape) -> list[Shape]:
    """Return twice `grid`, and one of seven other shapes, which `case_index` selects."""
    other_shapes = (
        tuple(side + 1 for side in grid),
        tuple(max(3, side // 2) for side in grid),
        (*grid[:-1], grid[-1] + 3),
        tuple(max(3, side - 1) for side in grid),
        (grid[0] + 2, *(max(3, side - 2) for side in grid[1:])),
        grid,
        (max(3, grid[0] - 2), *grid[1:]),
    )
    return list(dict.fromkeys([tuple(2 * side for side in grid), other_shapes[case_index % len(other_shapes)]]))


RESIZING_CASES = tuple(
    replace(case, out_shape=out_shape)
    for index, case in enumerate(SINGLE_GRID_CASES)
    for out_shape in _select_out_shapes(index, case.grid)
)

DOWNSAMPLING_CASES = tuple(
    LayerCase(n_modes, grid, complex_data, *channels, out_shape, seed)
    for seed, (n_modes, grid, out_shape, channels) in enumerate(
        (
            ((5,), (8,), (4,), (1, 1)),
            ((7,), (9,), (6,), (2, 3)),
            ((13,), (16,), (8,), (2, 2)),
            ((5, 5), (8, 8), (4, 4), (1, 1)),
            ((5, 5), (8, 8), (4, 8), (2, 2)),
            ((5, 5), (8, 8), (8, 4), (2, 1)),
            ((7, 7), (9, 10), (6, 5), (1, 2)),
            ((5, 5, 5), (8, 8, 8), (4, 4, 4), (1, 1)),
            ((3, 5, 3), (4, 6, 4), (4, 4, 4), (2, 2)),
        )
    )
    for complex_data in (False, True)
)
"""The input grid resolves the window of modes, which reaches the Nyquist frequency of the output grid."""

SAMPLED_CASES = (*SINGLE_GRID_CASES[::7], *RESIZING_CASES[::27])
"""A subset for the claims with a high cost per case."""

FOUR_DIMENSIONAL_CASES = tuple(
    LayerCase(n_modes, grid, complex_data, *channels, seed=seed)
    for seed, (n_modes, grid, channels) in enumerate(
        (
            ((3, 3, 3, 3), (4, 4, 4, 4), (1, 1)),
            ((4, 4, 4, 4), (6, 6, 6, 6), (2, 2)),
            ((3, 3, 3, 3), (5, 4, 6, 4), (2, 1)),
            ((2, 3, 4, 5), (4, 5, 6, 8), (1, 1)),
            ((5, 4, 3, 2), (6, 6, 5, 4), (1, 2)),
            ((4, 2, 4, 4), (6, 4, 4, 7), (2, 2)),
            ((3, 3, 3, 3), (5, 5, 5, 5), (1, 1)),
            ((5, 3, 5, 3), (4, 4, 3, 4), (1, 1)),
        )
    )
    for complex_data in (False, True)
)
"""Each axis is odd in some case. They run only on a subject that declares `max_dim = 4`."""

FOUR_DIMENSIONAL_RESIZING_CASES = tuple(
    replace(case, out_shape=_select_out_shapes(index // 2, case.grid)[-1])
    for index, case in enumerate(FOUR_DIMENSIONAL_CASES)
)


def is_dimension_declared(subject: SupportsSpectralLayer, case: LayerCase) -> bool:
    return len(case.grid) <= 3 or get_declarations(subject).max_dim == 4


@st.composite
def draw_layer(draw: st.DrawFn, resized: bool = False) -> LayerCase:
    """Draw a case in 1 to 3 dimensions, with an `out_shape` if `resized`."""
    dim = draw(st.integers(1, 3))
    max_side = (48, 18, 9)[dim - 1]
    channel_counts = st.integers(1, 4)
    mode_counts = st.tuples(*[st.integers(1, max_side // 2 + 2)] * dim)
    grids = st.tuples(*[st.integers(3, max_side)] * dim)
    return LayerCase(
        n_modes=draw(mode_counts),
        grid=draw(grids),
        complex_data=draw(st.booleans()),
        channels_in=draw(channel_counts),
        channels_out=draw(channel_counts),
        out_shape=draw(grids) if resized else None,
        seed=draw(st.integers(0, 2**30)),
    )
