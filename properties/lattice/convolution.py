"""The kernel operator K against direct sums."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import forward

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Points, Rank1, ScatteredPoints, Target, TensorGrid
from . import cases
from .cases import ALIASING, CROSS_33, FIBONACCI, ONE, PAPER, WEIGHTED_4D, Box, Cross, IndexSet, list_modes


@dataclass(frozen=True)
class ConvolutionCase:
    """One application of K with a random kernel, evaluated at `at` or, if that is None, at `points`."""

    index_set: IndexSet
    points: Points
    complex_data: bool
    at: Target | None = None
    channels_in: int = 2
    channels_out: int = 3
    seed: int = 0


@lru_cache(maxsize=2048)
def _solve_case(case: ConvolutionCase) -> tuple[Array, Array, Array]:
    """Return an input of two samples, a kernel, and the oracle's output."""
    random = np.random.RandomState(case.seed)
    modes = list_modes(case.index_set)
    at = case.at or case.points
    kernel = cases.sample_spectrum(random, (len(modes), case.channels_out, case.channels_in), case.complex_data)
    # Noise alone has small coefficients on many points, so one sample also has a part on the index set.
    x = cases.sample_noise(random, (2, case.channels_in, len(case.points.exact.numerators)), case.complex_data)
    coefficients = cases.sample_spectrum(random, (len(modes), case.channels_in), case.complex_data)
    smooth = forward.evaluate_series(coefficients.T, modes, case.points.exact)
    x[0] += np.round((smooth if case.complex_data else smooth.real) * 256) / 256
    output = np.stack([forward.convolve(sample, kernel, modes, case.points.exact, at.exact) for sample in x])
    output = output.reshape(2, case.channels_out, *at.shape)
    return (x.reshape(2, case.channels_in, *case.points.shape), kernel, output if case.complex_data else output.real)


@st.composite
def _draw_convolution(draw: st.DrawFn) -> ConvolutionCase:
    index_set = draw(cases.INDEX_SETS)
    channel_counts = st.integers(1, 3)
    points = draw(cases.generate_point_sets(index_set))
    at = draw(cases.generate_output_points(index_set))
    return ConvolutionCase(
        index_set, points, draw(st.booleans()), at, draw(channel_counts), draw(channel_counts), draw(cases.SEEDS)
    )


_GEOMETRIES: tuple[tuple[IndexSet, Points, Target | None], ...] = (
    (CROSS_33, FIBONACCI, None),
    (CROSS_33, Rank1((1, 11), 61), Rank1((1, 721), 128)),
    (CROSS_33, ALIASING, None),
    (CROSS_33, TensorGrid((7, 8)), FIBONACCI),
    (Box(2, 1), Rank1((1, 5), 8), Rank1((1, 5), 16)),  # modes on the Nyquist bin, whose conjugation changes with m
    (Box(2, 1), TensorGrid((3, 4)), TensorGrid((8, 5))),
    (Box(2, 2), TensorGrid((4, 4)), TensorGrid((3, 2))),
    (Box(3, 1), TensorGrid((4, 3, 5)), ScatteredPoints(((0, 1, 2), (1000, -3, 517)))),
    (WEIGHTED_4D, Rank1((1, 7, 19, 33), 53), None),
    (Cross(Fraction(4), (ONE, *[Fraction(1, 4)] * 5)), Rank1((1, 5, 10, 15, 20, 25), 59), None),
)


@claim(
    id="lattice.convolution",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (9)-(12)",
    statement="On every code path, K equals the sums (9) and (10) computed directly at 256 bits, up to rounding: for "
    "real and complex data, at the input's points or at others, and with colliding modes summed.",
    hypotheses="For real data the kernel is real: κ̂(−h) is the conjugate of κ̂(h).",
    needs=("run_convolution", "get_code_paths"),
    pinned=tuple(
        ConvolutionCase(modes, points, complex_data, at)
        for modes, points, at in _GEOMETRIES
        for complex_data in (True, False)
    ),
    strategy=_draw_convolution(),
)
def check_convolution(subject: BuiltInSubject, case: ConvolutionCase) -> Iterator[Inequality]:
    x, kernel, expected = _solve_case(case)
    modes = np.array(list_modes(case.index_set))
    size = (np.abs(kernel).sum(axis=0) @ np.abs(x).reshape(2, case.channels_in, -1).mean(axis=2).T).max()
    tolerance = (
        get_unit_roundoff(subject)
        * cases.count_convolution_roundings(modes, case.points, case.channels_in, case.at)
        * size
    )
    for name, path in subject.get_code_paths().items():
        yield compare_output(
            f"by {name}", path.run_convolution(x, case.points, modes, kernel, case.at), expected, tolerance
        )


cuda_convolution = replace(
    check_convolution,
    id="lattice.cuda_convolution",
    statement="On CUDA, K equals the direct sums, also at 2¹³ and 2¹⁴ points, where cuFFT's result is wrong unless the "
    "spectrum is Hermitian.",
    pinned=(
        *check_convolution.pinned,
        *(
            ConvolutionCase(Box(2, 1), Rank1((size // 2, 721), size), complex_data)
            for size in (2**13, 2**14)
            for complex_data in (True, False)
        ),
    ),
    cuda=True,
)
