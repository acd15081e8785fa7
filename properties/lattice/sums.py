"""A third-party subject's `lattice_conv` against eq. (9)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from math import pi
from typing import Any, cast

import numpy as np
from hypothesis import strategies as st

from fnocheck.core.causes import Cause
from fnocheck.reference.lattice import forward, sets

from .. import fourier
from ..engine.batches import BATCH_SIZES, compare_batches
from ..engine.claim import Claim
from ..engine.interface import call, get_declarations, has_capability
from ..engine.measurements import Array, Diagnosis, Inequality, checked, sup
from ..engine.protocols.lattices import SupportsLatticeConv, SupportsLatticeConvBatch
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..engine.unsupported import is_raised_by_subject
from ..families import Family
from ..fourier import format_mode
from ..spectral.cases import MAX_VALUE_COUNT
from ..spectral.probe import MAX_ROUNDING_ERROR
from . import cases
from .cases import CROSS_33, PAPER, WEIGHTED_4D, Box, IndexSet, list_modes

_MAX_POINTS_FOR_DIRECT_SUMS = 256
"""Up to this many points the oracle also sums noise directly. Above it, all inputs have a closed-form output."""

_MAX_POINTS_FOR_ALL_BATCH_SIZES = 16


@dataclass(frozen=True)
class LatticeSumCase:
    """A convolution with random weights for `modes`, on the lattice with generating vector `z` and `points` points."""

    z: tuple[int, ...]
    points: int
    modes: tuple[tuple[int, ...], ...]
    channels_in: int = 1
    channels_out: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        mode_lengths = {len(mode) for mode in self.modes}
        if mode_lengths != {self.dim}:
            raise ValueError(f"modes must all have len(z) = {self.dim} entries, got lengths {sorted(mode_lengths)}")
        for name in ("points", "channels_in", "channels_out"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be positive, got {getattr(self, name)}")
        value_count = self.points * len(self.modes) * self.channels_in * self.channels_out
        if value_count > MAX_VALUE_COUNT:
            raise ValueError(f"points times modes times channels must be at most {MAX_VALUE_COUNT}, got {value_count}")

    @property
    def dim(self) -> int:
        return len(self.z)

    @property
    def channels(self) -> tuple[int, int]:
        return self.channels_in, self.channels_out

    @cached_property
    def products(self) -> list[int]:
        """h.z for each mode, in Python integers."""
        return [sum(map(int.__mul__, mode, self.z)) for mode in self.modes]

    def compute_bins(self, points: int | None = None) -> Array:
        """Return the FFT bin h.z mod m of each mode, for m = `points`, which defaults to `self.points`."""
        return np.array([product % (points or self.points) for product in self.products])

    @property
    def has_collisions(self) -> bool:
        return len(set(self.compute_bins())) < len(self.modes)

    def count_roundings(self, grid: tuple[int, ...]) -> float:
        """Return the roundings of the three sums, and of a phase of up to 2 pi |h| in each of the two transforms."""
        sums = (
            count_summation_roundings(grid[0])
            + count_summation_roundings(2 * self.channels_in)
            + count_summation_roundings(2 * len(self.modes))
        )
        return sums + 4 * pi * (self.dim + max(sum(map(abs, mode)) for mode in self.modes))


def _compute_tolerance(subject: SupportsLatticeConv, case: LatticeSumCase, size: float) -> float:
    """Return the tolerance for an output whose terms have the total modulus `size`.

    It includes the error of a subject that computes k h.z / m in float64 before reducing it modulo 1.
    """
    max_product = max(sum(abs(h * z) for h, z in zip(mode, case.z, strict=True)) for mode in case.modes)
    phase_error = 2.0**-53 * 8 * pi * max_product
    return (get_unit_roundoff(subject) * case.count_roundings((case.points,)) + phase_error) * size


def _build_weights(case: LatticeSumCase) -> Array:
    return cases.sample_noise(
        np.random.RandomState(case.seed), (len(case.modes), case.channels_out, case.channels_in), True
    )


def _run_subject(subject: SupportsLatticeConv, case: LatticeSumCase, x: Array) -> Array:
    """Return the subject's output for `x`. Its own ValueError on a lattice that aliases makes the case unsupported."""
    try:
        output = call(subject, subject.lattice_conv, x, np.array(case.z), np.array(case.modes), _build_weights(case))
    except ValueError as error:
        if case.has_collisions and is_raised_by_subject(subject, error, ValueError):
            raise NotImplementedError(str(error)) from None
        raise
    return checked(output, (case.channels_out, case.points), complex_data=True)


def _compute_output_spectrum(case: LatticeSumCase, spectrum: Array) -> Array:
    """Return the Fourier coefficients of the output, (channels_out, points), for the input's `spectrum`."""
    output = np.zeros((case.points, case.channels_out), complex)
    bins = case.compute_bins()
    np.add.at(output, bins, np.einsum("koi,ik->ko", _build_weights(case), spectrum[:, bins]))
    return output.T


@lru_cache(maxsize=1024)
def _build_problems(case: LatticeSumCase) -> list[tuple[str, Array, Array]]:
    """Return the label, the input and the expected output of each comparison."""
    random = np.random.RandomState([case.seed, 1])
    spectrum = np.zeros((case.channels_in, case.points), complex)
    occupied_bins = [*case.compute_bins(), *random.randint(case.points, size=4)]
    spectrum[:, occupied_bins] = cases.sample_noise(random, (case.channels_in, len(occupied_bins)), True)
    problems = [
        (
            "modes on and off the set",
            fourier.compute_values(spectrum, True),
            fourier.compute_values(_compute_output_spectrum(case, spectrum), True),
        )
    ]
    if case.points <= _MAX_POINTS_FOR_DIRECT_SUMS:
        x = cases.sample_noise(random, spectrum.shape, True)
        points = sets.build_lattice(case.z, case.points)
        problems.append(("noise", x, forward.convolve(x, _build_weights(case), case.modes, points, points)))
    return problems


def _bound_output(case: LatticeSumCase, x: Array) -> float:
    """Return a bound on the sum of the moduli of the terms in one output value, for the input `x`."""
    return sup(np.abs(_build_weights(case)).sum(axis=0) @ np.abs(x).mean(axis=1))


def _check_sums(subject: SupportsLatticeConv, case: LatticeSumCase) -> Iterator[Inequality]:
    for name, x, expected in _build_problems(case):
        yield Inequality(
            name,
            sup(_run_subject(subject, case, x) - expected),
            _compute_tolerance(subject, case, _bound_output(case, x)),
        )


def _check_sums_and_batches(subject: SupportsLatticeConv, case: LatticeSumCase) -> Iterator[Inequality]:
    yield from _check_sums(subject, case)
    if has_capability(subject, "lattice_conv_batch") and case.points <= _MAX_POINTS_FOR_DIRECT_SUMS:
        random = np.random.RandomState([case.seed, 2])
        samples = [
            cases.sample_noise(random, (case.channels_in, case.points), True) / (1 + index) for index in range(5)
        ]
        arguments = np.array(case.z), np.array(case.modes), _build_weights(case)
        yield from compare_batches(
            subject,
            lambda batch: call(subject, cast(SupportsLatticeConvBatch, subject).lattice_conv_batch, batch, *arguments),
            samples,
            [_run_subject(subject, case, x) for x in samples],
            BATCH_SIZES if case.points <= _MAX_POINTS_FOR_ALL_BATCH_SIZES else (2, 3),
            2 * _compute_tolerance(subject, case, max(_bound_output(case, x) for x in samples)),
        )


def _remove_collisions(case: LatticeSumCase) -> LatticeSumCase:
    """Return `case` with only the last mode of each bin."""
    mode_by_bin = dict(zip(case.compute_bins().tolist(), case.modes, strict=True))
    return replace(case, modes=tuple(mode_by_bin.values()))


def _diagnose_failure(subject: SupportsLatticeConv, case: LatticeSumCase) -> Diagnosis | None:
    """Return the cause of a failure: low precision, unsummed collisions, or the lowest mode with a wrong output."""
    collision_free = _remove_collisions(case)
    if any(not measurement.holds for measurement in _check_sums(subject, collision_free)):
        case = collision_free
    _, x, expected = _build_problems(case)[0]
    relative_error = sup(_run_subject(subject, case, x) - expected) / sup(expected)
    dtype = get_declarations(subject).dtype
    location = f"z = {format_mode(case.z)}, {case.points} points"
    max_rounding_error = 2**-24 * case.count_roundings((case.points,)) if dtype == "float64" else MAX_ROUNDING_ERROR / 4
    if 0 < relative_error <= max_rounding_error:
        return Diagnosis.from_relative_error(dtype, relative_error, location)
    modes_and_bins = sorted(
        zip(case.modes, case.compute_bins().tolist(), strict=True), key=lambda pair: sum(map(abs, pair[0]))
    )
    for mode, mode_bin in modes_and_bins:
        x = np.stack([fourier.build_wave((mode_bin,), (case.points,))] * case.channels_in)
        actual = fourier.compute_coefficients(_run_subject(subject, case, x))
        expected = _compute_output_spectrum(case, fourier.compute_coefficients(x))
        tolerance = _compute_tolerance(subject, case, _bound_output(case, x))
        if sup(actual - expected) > tolerance:
            worst_bin = int(np.abs(actual - expected).max(axis=0).argmax())
            largest_other_bin = int(np.abs(actual * (np.arange(case.points) != mode_bin)).max(axis=0).argmax())
            colliding_modes = [
                format_mode(h)
                for h, h_bin in zip(case.modes, case.compute_bins(), strict=True)
                if h_bin == mode_bin and h != mode
            ]
            if colliding_modes:
                return Diagnosis(
                    Cause.COLLISIONS,
                    f"modes {format_mode(mode)} and {colliding_modes[0]} collide, and are not summed ({location})",
                )
            if sup(actual) <= tolerance and worst_bin == mode_bin:
                symptom = "vanished"
            elif largest_other_bin != mode_bin and sup(actual[:, largest_other_bin]) > tolerance:
                symptom = f"appears in bin {largest_other_bin}"
            else:
                symptom = "has the wrong weights"
            return Diagnosis(Cause.SUMS, f"mode {format_mode(mode)}, of bin {mode_bin}, {symptom} ({location})")
    return None


def _shrink_case(case: LatticeSumCase) -> Iterator[LatticeSumCase]:
    """Yield the cases that are one step smaller: with fewer modes, with one channel, or with the seed 0."""
    mode_count = len(case.modes)
    if mode_count > 1:
        yield replace(case, modes=case.modes[: mode_count // 2])
        yield replace(case, modes=case.modes[mode_count // 2 :])
        for index in range(mode_count):
            yield replace(case, modes=case.modes[:index] + case.modes[index + 1 :])
    for name, minimum in (("channels_in", 1), ("channels_out", 1), ("seed", 0)):
        if getattr(case, name) > minimum:
            yield replace(case, **dict[str, Any]({name: minimum}))


TRAITS = {
    **{f"d = {dim}": f"dim == {dim}" for dim in (1, 2, 3)},
    "d > 1": "dim > 1",
    "d > 2": "dim > 2",
    "the number of points is odd": "points % 2 == 1",
    "the number of points is even": "points % 2 == 0",
    "the number of points is not a power of two": "points & (points - 1) > 0",
    "the number of points is prime": "prime(points)",
    "there are over 1000 points": "points > 1000",
    "a component of z is above 100,000": "any(z > 100000)",
    "z does not start with 1": "z[0] != 1",
    "the channel counts differ": "channels_in != channels_out",
    "there are several input channels": "channels_in > 1",
}


def _build_case(
    index_set: IndexSet, z: tuple[int, ...], points: int, *channels: int, mode_count: int | None = None
) -> LatticeSumCase:
    """Return a case with the modes in random order. If `mode_count` is set, it has only that many of them."""
    modes = list_modes(index_set)
    order = np.random.RandomState(points).permutation(len(modes))[:mode_count]
    return LatticeSumCase(z, points, tuple(modes[index] for index in order), *channels)


@st.composite
def _draw_case(draw: st.DrawFn, aliasing: bool) -> LatticeSumCase:
    dim = draw(st.integers(1, 3))
    points = draw(st.integers(3, 150))
    channel_counts = st.integers(1, 3)
    modes = draw(st.lists(st.tuples(*[st.integers(-6, 6)] * dim), min_size=1, max_size=12, unique=True))
    z = draw(st.tuples(*[st.integers(1, 2 * points)] * dim))
    case = LatticeSumCase(z, points, tuple(modes), draw(channel_counts), draw(channel_counts), draw(cases.SEEDS))
    if aliasing:
        return replace(case, modes=(*case.modes, (modes[0][0] + 13 * points, *modes[0][1:])))
    return _remove_collisions(case)


_create_claim = partial(
    Claim,
    family=Family.DEFINITION,
    kind="agreement",
    source=f"{PAPER}, (9) and (10)",
    needs=("lattice_conv",),
    check=_check_sums_and_batches,
    explain=_diagnose_failure,
    traits=TRAITS,
    simpler=_shrink_case,
)

sums = _create_claim(
    id="lattice.sums",
    statement="lattice_conv equals the sums (9) and (10) up to rounding: in d = 1 to 4, at prime and composite sizes, "
    "for modes in any order and without symmetry, and where k·z or h·z exceeds 32 bits. So does lattice_conv_batch, "
    "if the subject has it.",
    hypotheses="No two modes collide.",
    cause=Cause.SUMS,
    pinned=(
        *(
            _build_case(Box(1, 2), (z,), points, *channels)
            for z, points, channels in ((1, 5, ()), (1, 8, (2, 2)), (3, 7, (2, 3)))
        ),
        _build_case(Box(1, 7), (5,), 24, 3, 2, mode_count=6),
        LatticeSumCase((1, 3), 8, ((1, 1), (0, 0), (0, -1)), 2, 2),
        *(
            _build_case(Box(2, 1), z, points, 2, 3)
            for z, points in (((1, 3), 9), ((1, 5), 16), ((7, 2), 31), ((2, 6), 36))
        ),
        *(_build_case(CROSS_33, z, points, 2, 2) for z, points in (((1, 13), 34), ((1, 721), 128), ((1, 721), 1024))),
        _build_case(CROSS_33, (1, 11), 97, 1, 2, mode_count=20),
        *(
            _build_case(Box(3, 1), z, points, 3, 2)
            for z, points in (((1, 3, 9), 27), ((1, 3, 9), 32), ((5, 15, 45), 101))
        ),
        _build_case(WEIGHTED_4D, (1, 7, 19, 33), 211, mode_count=9),
        _build_case(Box(2, 1), (1, 433461), 16381),
        _build_case(Box(2, 1), (1, 433461), 2**14),
        _build_case(Box(2, 2), (1, 1_500_000_001), 211, mode_count=8),
        _build_case(Box(2, 1), (1, 99_001), 100_003, mode_count=4),
    ),
    strategy=_draw_case(aliasing=False),
)

collisions = _create_claim(
    id="lattice.collisions",
    statement="On a lattice that aliases, lattice_conv sums the colliding modes, as (9) and (10) do, or rejects the "
    "input. It never drops a mode.",
    hypotheses="Two or more modes collide. A ValueError that the subject itself raises makes the case unsupported.",
    cause=Cause.COLLISIONS,
    pinned=(
        _build_case(Box(1, 2), (1,), 4),
        _build_case(Box(1, 3), (1,), 3, 2, 2),
        _build_case(Box(1, 1), (6,), 12, 2, 1),
        _build_case(Box(2, 1), (1, 1), 11, 2, 3),
        _build_case(CROSS_33, (1, 721), 64, 2, 2),
        _build_case(CROSS_33, (1, 13), 33),
        _build_case(Box(3, 1), (1, 3, 9), 23, 1, 2),
    ),
    strategy=_draw_case(aliasing=True),
)
