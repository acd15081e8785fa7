"""The elliptic solver on batches of distinct fields, and its test of ellipticity close to the boundary."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fnocheck.reference.lattice import galerkin

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality
from ..engine.rounding import count_summation_roundings
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import ONE, PAPER
from .elliptic import run_solver
from .sized_networks import ModeSample


@dataclass(frozen=True)
class EllipticBatchCase:
    """A batch of `batch_size` distinct fields on `field_set`, solved on `index_set` with the transform `method`.

    Attributes:
        contrast: the largest sum of |a-hat(k)| over k != 0, relative to the real part of the mean.
        real_field: whether a is real. With one pair of modes, its minimum is then 1 - `contrast`.
        exponents: field i is multiplied by 2^exponents[i], where `exponents` repeats cyclically.
        load_scale: the factor by which f is multiplied.
        load_decay: the coefficient of f at the mode h is multiplied by exp(-load_decay |h|).
        stretch: the factor by which all modes are multiplied.
        tolerance: the solver's tolerance, or None for its default.
    """

    field_set: ModeSample
    index_set: ModeSample
    method: str
    batch_size: int = 5
    contrast: Fraction = 3 * ONE / 4
    real_field: bool = False
    exponents: tuple[int, ...] = (0, 1)
    load_scale: float = 1
    load_decay: float = 0
    stretch: int = 1
    tolerance: float | None = None

    def build_problem(self) -> tuple[Array, Array, Array, Array]:
        """Return the field's modes, the fields, the solution's modes and the load."""
        random = np.random.RandomState(0)
        field_modes = self.field_set.build_modes(self.real_field)
        modes = self.index_set.build_modes()
        is_mean = ~field_modes.any(axis=1)
        fields = cases.sample_spectrum(random, (len(field_modes), self.batch_size), not self.real_field).T * ~is_mean
        # Samples of different contrasts converge after different numbers of iterations.
        contrasts = float(self.contrast) * random.permutation(np.linspace(0, 1, self.batch_size))
        fields *= (contrasts / np.abs(fields).sum(axis=1))[:, None]
        fields[:, is_mean] = 1 + 0.25j * cases.sample_noise(random, (self.batch_size, 1)) * (not self.real_field)
        fields *= 2.0 ** np.resize(self.exponents, (self.batch_size, 1))
        load = self.load_scale * cases.sample_noise(random, (len(modes),), True) * modes.any(axis=1)
        load = load * np.exp(-self.load_decay * np.linalg.norm(modes, axis=1))
        return self.stretch * field_modes, fields, self.stretch * modes, load


_FIELD_3D = ModeSample((1, 2, 1), 12)
_MODES_3D = ModeSample((4, 1, 7), 300)
_FIELD_2D = ModeSample((2, 1), 6)
_MODES_2D = ModeSample((3, 5), 60, has_origin=False)
_FIELD_1D = ModeSample((1,), 2)


@claim(
    id="lattice.galerkin_batches",
    family=Family.ELLIPTIC,
    kind="agreement",
    source=f"{PAPER}, (66) and Section 4.1",
    statement="For each field of a batch, the solution has mean 0 and a relative residual in H⁻¹ within the tolerance: "
    "by FFTs and by shifts, in one chunk or several, at any scale, from a guess on the low modes, and where "
    "single precision does not converge.",
    hypotheses="The fields are distinct, and the index sets are irregular. A chunk has 2¹⁶ values on a CPU. The oracle "
    "computes the residual in float64.",
    needs=("solve_elliptic", "with_lattice_method"),
    pinned=(
        *(
            case
            for method in ("fft", "matrix")
            for case in (
                EllipticBatchCase(_FIELD_2D, _MODES_2D, method, exponents=(-200, 0, 200), load_scale=2.0**-150),
                EllipticBatchCase(_FIELD_2D, _MODES_2D, method, load_scale=2.0**150, tolerance=1e-4),
                EllipticBatchCase(_FIELD_2D, _MODES_2D, method, load_scale=0),
                EllipticBatchCase(_FIELD_2D, _MODES_2D, method, tolerance=5e-14),
                EllipticBatchCase(_FIELD_3D, _MODES_3D, method),
                EllipticBatchCase(ModeSample((9, 9), 140), _MODES_2D, method, 3),
                EllipticBatchCase(_FIELD_1D, ModeSample((150,), 300), method, 3, 99 * ONE / 100, real_field=True),
            )
        ),
        # Single precision stagnates, and double precision then needs hundreds of iterations.
        EllipticBatchCase(
            _FIELD_1D, ModeSample((150,), 300), "matrix", 2, 1 - ONE / 2**14, real_field=True, tolerance=1e-10
        ),
        # The grid of an FFT would have more than 2^24 points.
        *(EllipticBatchCase(_FIELD_2D, _MODES_2D, method, stretch=1000) for method in ("auto", "matrix")),
        EllipticBatchCase(ModeSample((1,) * 5, 20), ModeSample((1,) * 5, 200), "auto", 3),
        # The chunks have 20, 20 and 3 samples, and then 218 and 5.
        EllipticBatchCase(ModeSample((3, 3), 6), ModeSample((25, 25), 2600), "fft", 43, ONE / 8),
        EllipticBatchCase(_FIELD_1D, ModeSample((150,), 300), "matrix", 223, ONE / 8),
        # A smooth load is first solved on the low modes, from 2^9 values in a sample and 2^14 in the batch on.
        *(
            EllipticBatchCase(ModeSample((3, 3), 6), ModeSample((25, 25), 2600), "fft", size, load_decay=1)
            for size in (5, 23)
        ),
        *(
            EllipticBatchCase(_FIELD_1D, ModeSample((300,), count), "matrix", 33, exponents=(-99, 99), load_decay=0.1)
            for count in (500, 560)
        ),
    ),
    precision="float64",
)
def check_galerkin_batches(subject: BuiltInSubject, case: EllipticBatchCase) -> Iterator[Inequality | Equality]:
    field_modes, fields, modes, load = case.build_problem()
    options = {} if case.tolerance is None else {"tolerance": case.tolerance}
    solutions = run_solver(subject.with_lattice_method(case.method), field_modes, fields, modes, load, **options)
    yield Equality("the number of solutions with a mean", np.count_nonzero(solutions[:, ~modes.any(axis=1)]), 0)
    mode_norms = np.linalg.norm(modes, axis=1).clip(min=1)
    residual_coefficients = galerkin.compute_residuals(field_modes, fields, modes, solutions, load)
    residuals = np.linalg.norm(residual_coefficients / mode_norms, axis=1)
    load_norm = float(np.linalg.norm(load / mode_norms))
    sample = residuals.argmax()
    rounding = 2.0**-53 * (count_summation_roundings(len(field_modes)) + 16) * 2 / float(1 - case.contrast)
    tolerance = (case.tolerance or 1e-12) * load_norm
    yield Inequality(f"the residual of sample {sample}", float(residuals[sample]), tolerance, rounding * load_norm)


@dataclass(frozen=True)
class EllipticityMarginCase:
    """The last sample is 1 - (1 - `minimum`) times the mean of e_h(x - `location`) over `modes`.

    Sample 0 is constant. The rest have Re a >= 1/2, and a wave in Im a, so the triangle inequality cannot show it.
    """

    modes: tuple[tuple[int, ...], ...]
    location: tuple[Fraction, ...]
    minimum: Fraction
    batch_size: int = 3


_BETWEEN_NODES = (
    (((1,),), (ONE / 8,)),
    (((3,),), (ONE / 48,)),
    (((1,),), (ONE / 64,)),
    (((1, 0), (0, 2)), (ONE / 16, ONE / 32)),
    (((1, 1), (1, -1)), (ONE / 32, ONE / 32)),
    (((2, 0, 0), (0, 0, -1)), (ONE / 64, 0 * ONE, ONE / 32)),
)
"""Modes, and a point that is as far as possible from the nodes of one of the grids that the solver tries."""


@claim(
    id="lattice.ellipticity_margin",
    family=Family.ELLIPTIC,
    kind="identity",
    source=f"{PAPER}, (66), corrected",
    statement="The solver rejects a field and names its sample if the minimum of Re a is 0 or slightly negative. It "
    "accepts a field whose minimum is slightly positive.",
    hypotheses="The minimum lies midway between the nodes of a grid, where the solver's margin of second order is "
    "attained within 1%. A chunk of the test has 2²² values.",
    needs=("solve_elliptic",),
    pinned=(
        *(
            EllipticityMarginCase(modes, location, minimum)
            for modes, location in _BETWEEN_NODES
            for minimum in (-ONE / 2**16, ONE / 2**8)
        ),
        EllipticityMarginCase(((1,),), (ONE / 64,), ONE / 2**24),
        EllipticityMarginCase(((1,),), (0 * ONE,), 0 * ONE),
        EllipticityMarginCase(((128,),), (0 * ONE,), -ONE / 8, batch_size=2**13 + 3),
    ),
    precision="float64",
)
def check_ellipticity_margin(subject: BuiltInSubject, case: EllipticityMarginCase) -> Iterator[Equality]:
    modes = np.array(case.modes)
    waves = -np.exp(-2j * np.pi * modes @ np.array(case.location, float)) / len(modes)
    fields = np.zeros((case.batch_size, len(modes) + 2), complex)
    fields[:, 0] = 1
    fields[1:-1, 1:-1] = waves / 2
    fields[1:-1, [1, -1]] += 0.75j
    fields[-1, 1:-1] = waves * float(1 - case.minimum)
    result = subject.solve_elliptic(np.vstack([0 * modes[0], modes, -modes[0]]), fields, modes[:1], np.ones(1, complex))
    message = result if isinstance(result, str) else "no error"
    expected = "no error" if case.minimum > 0 else f"sample {case.batch_size - 1} is not elliptic"
    yield Equality(f"{message!r} contains {expected!r}", expected in message, True)


@dataclass(frozen=True)
class IterationLimitCase:
    """All fields except sample `slow_sample` are constant, so they converge in one iteration."""

    batch_size: int
    slow_sample: int


@claim(
    id="lattice.galerkin_unconverged",
    family=Family.ELLIPTIC,
    kind="identity",
    source=f"{PAPER}, Section 4.1",
    statement="A sample that does not converge within the limit on iterations is reported by its index, and no "
    "solution is returned.",
    hypotheses="The limit is lowered to 3 for the check.",
    needs=("solve_elliptic", "with_lattice_method", "override_lattice_constants"),
    pinned=(IterationLimitCase(3, 1), IterationLimitCase(70, 68)),
    precision="float64",
)
def check_unconverged(subject: BuiltInSubject, case: IterationLimitCase) -> Iterator[Equality]:
    fields = np.tile([0j, 1, 0], (case.batch_size, 1))
    fields[case.slow_sample, ::2] = 0.499
    modes = np.arange(1, 2001)[:, None]
    with subject.override_lattice_constants([("lattice.elliptic.MAX_ITERATIONS", 3)]):
        solver = subject.with_lattice_method("matrix")
        result = solver.solve_elliptic(np.array([[-1], [0], [1]]), fields, modes, np.exp(1j * modes[:, 0] ** 2))
    message = result if isinstance(result, str) else "no error"
    yield Equality(f"{message!r} names sample {case.slow_sample}", f"sample {case.slow_sample} " in message, True)
