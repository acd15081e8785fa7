"""Compares the attribute `conventions` of a subject, which the layers and the utilities share, with inferred values."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .engine.interface import has_capability
from .engine.measurements import Equality
from .engine.unsupported import suppress_unsupported

type Inferrers = Mapping[str, Callable[[Any], object]]
"""The function that infers each convention of one method from a subject, by the convention's name."""

_METHODS_BY_PREFIX = {
    "resampling": "spectral_resample",
    "derivative": "spectral_derivative",
    "spectrum": "power_spectrum",
}
"""The first word of a convention's name selects its method. All other conventions are those of `spectral_layer`."""


@dataclass(frozen=True)
class ConventionsCase:
    """The only case of a claim about conventions. It has no fields, since the subject names the conventions."""


def infer_conventions(subject: object, inferrers: Inferrers) -> dict[str, object]:
    """Return the value of each convention that a supported case shows."""
    values = {}
    for name, infer_value in inferrers.items():
        with suppress_unsupported(subject):
            values[name] = infer_value(subject)
    return values


def compare_conventions(subject: Any, method_name: str, inferrers: Inferrers) -> Iterator[Equality]:
    """Compare each pinned convention of the subject's method with the inferred one.

    Raises:
        ValueError: if a key of `conventions` is neither in `inferrers` nor for another method of the subject.
        NotImplementedError: if no convention of this method is pinned.
    """
    pinned_values: Mapping[str, object] = subject.conventions
    for name in pinned_values:
        owner = _METHODS_BY_PREFIX.get(name.partition("_")[0], "spectral_layer")
        if name not in inferrers and (owner == method_name or not has_capability(subject, owner)):
            raise ValueError(f"a key of conventions must be one of {', '.join(inferrers)}, got {name!r}")
    pinned_inferrers = {name: inferrers[name] for name in pinned_values if name in inferrers}
    if not pinned_inferrers:
        raise NotImplementedError(f"the subject pins no convention of {method_name}")
    actual_values = infer_conventions(subject, pinned_inferrers)
    for name in pinned_inferrers:
        yield Equality(name, actual_values.get(name, "an unsupported case"), pinned_values[name])
