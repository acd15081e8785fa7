"""The record of a subject's attribute that may be a misspelled name of the subject interface."""

from pydantic import BaseModel

from fnocheck.properties.engine.interface import BATCH_METHODS, OPTIONAL_CAPABILITIES, PRIMARY_METHODS

METHOD_NAMES = (*PRIMARY_METHODS, *OPTIONAL_CAPABILITIES, *BATCH_METHODS, "configured")
"""The names of the subject interface that a subject disables by setting them to None."""


class NearMiss(BaseModel):
    """The subject has the attribute `actual` and lacks `expected`.

    Attributes:
        is_misspelling: whether the names are nearly equal and planned claims need `expected`, which prevents a pass.
    """

    actual: str
    expected: str
    is_misspelling: bool

    def __str__(self) -> str:
        observation = f"The subject has {self.actual} but no {self.expected}"
        if self.expected in METHOD_NAMES:
            return f"{observation}. Rename it, or set {self.expected} = None if it is unrelated."
        return f"{observation}, so the default of {self.expected} applies."
