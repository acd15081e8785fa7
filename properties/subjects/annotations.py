"""The type of the built-in subject, for the annotations of claims, which must not import torch."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .builtin import BuiltIn

type BuiltInSubject = "BuiltIn"
"""The class `BuiltIn`, for type checkers. At run time it is a forward reference, which imports nothing."""
