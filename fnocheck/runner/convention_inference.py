"""Infers the attributes that a subject can declare from its outputs, for `fnocheck describe`."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import median_high
from typing import cast

from ..core.errors import InconclusiveError, ViolationError
from ..properties.engine.claim import Claim, Subject
from ..properties.engine.interface import PRIMARY_METHODS, get_declarations, has_capability
from ..properties.engine.protocols.layers import SupportsSpectralLayer
from ..properties.engine.rates import Series, fit_rate
from ..properties.engine.unsupported import suppress_unsupported
from ..properties.pinned_conventions import Inferrers, infer_conventions
from ..properties.registry import CLAIMS
from ..properties.spectral import conventions as layer_conventions
from ..properties.spectral.design_inference import infer_design
from ..properties.utilities import conventions as utility_conventions

_INFERRERS_BY_METHOD: dict[str, Inferrers] = {
    "spectral_layer": layer_conventions.CONVENTIONS,
    **utility_conventions.CONVENTIONS,
}

_ORDER_CLAIM_IDS = {
    "picard": ("picard.time_order", "picard.space_order"),
    "heat_solver": ("stepper.time_order", "stepper.space_order"),
    "forced_heat_solver": ("stepper.forcing_order",),
}
"""For each method, the ids of the claims that measure its order in time and, if there is one, its order in space."""


def infer_declarations(subject: Subject) -> dict[str, object]:
    """Return the dtype, design, conventions and convergence orders of `subject`, by attribute name.

    An order is omitted if every error is at the rounding floor.

    Raises:
        ValueError: if `subject` has none of the primary methods, or its conventions cannot be inferred.
    """
    if not any(has_capability(subject, name) for name in PRIMARY_METHODS):
        raise ValueError(f"the subject has none of the methods {', '.join(PRIMARY_METHODS)}")
    declarations: dict[str, object] = {"dtype": get_declarations(subject).dtype}
    try:
        if has_capability(subject, "spectral_layer"):
            declarations |= infer_design(cast(SupportsSpectralLayer, subject))
        if method_names := [name for name in _INFERRERS_BY_METHOD if has_capability(subject, name)]:
            inferrers = dict(item for name in method_names for item in _INFERRERS_BY_METHOD[name].items())
            declarations["conventions"] = infer_conventions(subject, inferrers)
        return declarations | _infer_orders(subject)
    except ViolationError as error:
        raise ValueError(f"the subject violates a law, so it has no conventions to infer: {error}") from None
    except InconclusiveError as error:
        raise ValueError(f"the conventions cannot be inferred: {error}") from None


def _infer_orders(subject: Subject) -> dict[str, int]:
    """Return `time_order`, `space_order` and, if `heat_solver` and `picard` differ in time, `solver_order`."""
    orders: dict[str, int] = {}
    for method_name, claim_ids in _ORDER_CLAIM_IDS.items():
        if not has_capability(subject, method_name) or (method_name == "forced_heat_solver" and orders):
            continue
        time_attribute = "solver_order" if "time_order" in orders else "time_order"
        for attribute, claim_id in zip((time_attribute, "space_order"), claim_ids, strict=False):
            if slopes := list(_measure_slopes(subject, CLAIMS[claim_id])):
                orders[attribute] = round(-median_high(slopes))  # of two cases, one may be superconvergent
    if "solver_order" in orders and orders["solver_order"] == orders["time_order"]:
        del orders["solver_order"]
    return orders


def _measure_slopes(subject: Subject, claim: Claim) -> Iterator[float]:
    """Yield the fitted slope of each error series of the pinned cases of `claim`."""
    for case in claim.pinned:
        with suppress(ViolationError), suppress_unsupported(subject):
            for series in claim.check(subject, case):
                assert isinstance(series, Series)
                if (slope := fit_rate(series).slope) is not None:
                    yield slope
