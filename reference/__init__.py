"""The oracles: exact, or accurate to a requested number of digits. This package imports neither torch nor `impl`."""

from .errors import AccuracyError, InputError
from .expressions import parse
from .picard.closed_form import ClosedForm, NoClosedFormError, picard_iterate
from .picard.problem import Problem
from .picard.solve import Digits, compute_digits, solve

__all__ = [
    "AccuracyError",
    "ClosedForm",
    "Digits",
    "InputError",
    "NoClosedFormError",
    "Problem",
    "compute_digits",
    "parse",
    "picard_iterate",
    "solve",
]
