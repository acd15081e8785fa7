"""The exceptions by which a check or an adapter ends a case without a measurement."""

from .causes import Cause


class ViolationError(Exception):
    """A subject fails before it can be measured, for example with an output that is not finite.

    Attributes:
        cause: under which reports group the failure, or None for the cause of the claim.
        script: the body of a script that reproduces the failure, or None.
    """

    def __init__(self, message: str, cause: Cause | None = None, script: str | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.script = script


class InconclusiveError(Exception):
    """The signal under test is below the rounding tolerance, so the case can neither pass nor fail."""


class NotRunError(Exception):
    """The code under test did not execute, for example because a compiler is disabled."""
