"""Finds the attributes of a subject whose names are similar to a name of the subject interface that it lacks."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from ..properties.engine.claim import Subject
from ..properties.engine.interface import Declarations
from ..reports.near_miss import METHOD_NAMES, NearMiss

MIN_SIMILARITY = 0.8
"""The minimum ratio of matching characters at which a name is reported."""

MIN_MISSPELLING_SIMILARITY = 0.9
"""The minimum ratio at which a name counts as a misspelling. `spectral_layers` has 0.96 with `spectral_layer`, and
`last_layer` has 0.89 with `cast_layer`."""

_ATTRIBUTE_NAMES = (*Declarations.model_fields, "conventions", "etd2", "alias_free", "dtypes", "claims", "packages")


def find_near_misses(subject: Subject) -> Iterator[NearMiss]:
    """Yield, for each public attribute that fnocheck does not use, the most similar name that `subject` lacks."""
    interface_names = dict.fromkeys([*METHOD_NAMES, *_ATTRIBUTE_NAMES])
    missing_names = [name for name in interface_names if not hasattr(subject, name)]
    for actual in dir(subject):
        if actual.startswith("_") or actual in interface_names or not missing_names:
            continue
        similarity, expected = max((_compute_similarity(actual, name), name) for name in missing_names)
        if similarity >= MIN_SIMILARITY and _has_expected_kind(getattr(subject, actual, None), expected):
            yield NearMiss(actual=actual, expected=expected, is_misspelling=similarity >= MIN_MISSPELLING_SIMILARITY)


def _has_expected_kind(value: object, expected: str) -> bool:
    """Return whether `value` is callable if the interface's name `expected` is a method, and not otherwise."""
    return expected in ("mode_window", "channel_mixing") or callable(value) != (expected in _ATTRIBUTE_NAMES)


def _compute_similarity(actual: str, expected: str) -> float:
    """Return a ratio in [0, 1] that ignores case and underscores.

    Transposed letters count as a misspelling, and an added suffix as a near miss.
    """
    actual, expected = (name.lower().replace("_", "") for name in (actual, expected))
    ratio = SequenceMatcher(None, actual, expected).ratio()
    if ratio >= MIN_SIMILARITY and sorted(actual) == sorted(expected):
        return 1.0
    return max(ratio, MIN_SIMILARITY) if actual.startswith(expected) else ratio
