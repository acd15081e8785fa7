"""Creates a claim from a check on a probe of `spectral_layer`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from fnocheck.core.causes import Cause

from ..engine.claim import Claim
from ..engine.protocols.layers import SupportsSpectralLayer
from ..families import Family
from . import cases, diagnosis, traits
from .cases import LayerCase
from .diagnosis import LayerCheck, PointMeasurement
from .grid_probe import GridProbe

SOURCE = "The definition of a spectral layer"


def create_layer_claim(
    name: str,
    check: LayerCheck,
    cause: Cause,
    statement: str,
    nonlinear_check: LayerCheck | None = None,
    **overrides: Any,
) -> Claim:
    """Return the claim spectral.`name`. `overrides` replaces any other field of `Claim`.

    For a layer with a nonlinearity in Fourier space, `nonlinear_check` replaces `check`. Without it, the claim is
    unsupported for such a layer.
    """

    def check_case(subject: SupportsSpectralLayer, case: LayerCase) -> Iterable[PointMeasurement]:
        probe = GridProbe(subject, case)
        if nonlinear_check and not probe.is_linear:
            return nonlinear_check(probe)
        probe.require_linearity()
        return check(probe)

    defaults: dict[str, Any] = {
        "family": Family.LAWS,
        "source": SOURCE,
        "hypotheses": "The weights are random. A bias that is constant in space is allowed.",
        "needs": ("spectral_layer",),
        "pinned": (*cases.SINGLE_GRID_CASES, *cases.FOUR_DIMENSIONAL_CASES),
        "applies_to": cases.is_dimension_declared,
        "strategy": cases.draw_layer(),
        "traits": traits.TRAITS,
        "explain": partial(diagnosis.diagnose_layer, check),
        "simpler": cases.shrink_case,
    }
    fields = defaults | overrides
    return Claim(id=f"spectral.{name}", kind="agreement", statement=statement, check=check_case, cause=cause, **fields)
