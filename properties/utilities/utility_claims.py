"""The claims about `spectral_resample`, `spectral_derivative` and `power_spectrum`."""

from collections.abc import Iterator
from functools import partial

from fnocheck.core.causes import Cause

from ..engine.claim import Claim, Subject
from ..engine.measurements import Equality
from ..families import Family
from ..pinned_conventions import ConventionsCase, compare_conventions
from . import conventions, derivative, fields, resampling, spectrum

_create_claim = partial(Claim, family=Family.UTILITIES, kind="agreement", source="The trigonometric interpolant")


def _create_conventions_claim(name: str, method_name: str, subjects: str) -> Claim:
    def check_conventions(subject: Subject, case: ConventionsCase) -> Iterator[Equality]:
        return compare_conventions(subject, method_name, conventions.CONVENTIONS[method_name])

    return _create_claim(
        id=f"utilities.{name}_conventions",
        kind="identity",
        statement=f"{method_name} has each convention that the subject pins: {subjects}.",
        hypotheses="`fnocheck describe` prints the values to pin.",
        check=check_conventions,
        needs=(method_name, "conventions"),
        pinned=(ConventionsCase(),),
        cause=Cause.CONVENTION,
    )


exact_resampling = _create_claim(
    id="utilities.resampling",
    statement="Each mode that both grids resolve keeps its frequency, amplitude and phase, and no other mode is mapped "
    "to a wrong bin.",
    hypotheses="The amplitudes at the Nyquist frequency of either grid are conventions. The modes that the output does "
    "not resolve are either all dropped or all sampled.",
    check=resampling.check_resampling,
    needs=("spectral_resample",),
    pinned=resampling.CASES,
    strategy=resampling.STRATEGY,
    traits=resampling.TRAITS,
    cause=Cause.RESIZE,
)
resampling_conventions = _create_conventions_claim(
    "resampling", "spectral_resample", "the treatment of the Nyquist modes and of modes beyond the output grid"
)
exact_derivative = _create_claim(
    id="utilities.derivative",
    statement="The derivative of order n along an axis of length L multiplies each resolved mode by (2πik/L)ⁿ, for n "
    "from 1 to 4.",
    hypotheses="A Nyquist mode may be damped or dropped, but it stays in its bin.",
    check=derivative.check_derivative,
    needs=("spectral_derivative",),
    pinned=derivative.CASES,
    strategy=derivative.STRATEGY,
    traits=derivative.TRAITS,
    cause=Cause.DERIVATIVE,
)
derivative_conventions = _create_conventions_claim(
    "derivative", "spectral_derivative", "whether the second derivative keeps the Nyquist mode"
)
radial_spectrum = _create_claim(
    id="utilities.spectrum",
    source="The definition of a radial power spectrum",
    statement="Each resolved wave contributes to one shell, in proportion to its squared amplitude and regardless of "
    "its phase. The shells ascend with |k|, and waves of equal |k| in one shell have equal power.",
    hypotheses="The boundaries and the normalisation of the shells are conventions, and the lowest and the highest "
    "radii may be omitted. On a grid that is not square, only modes that are reflections of each other are compared.",
    check=spectrum.check_spectrum,
    needs=("power_spectrum",),
    pinned=spectrum.CASES,
    traits=fields.TRAITS,
    cause=Cause.SPECTRUM,
)
spectrum_conventions = _create_conventions_claim(
    "spectrum", "power_spectrum", "the first shell, the rounding of radii to shells, and the normalisation"
)
