from .engine.claim import Claim, Extremal, claim
from .engine.evidence import Evidence, Status, get_exit_code
from .engine.measurements import Equality, Inequality
from .engine.rates import Series
from .engine.run import run_claim
from .registry import CLAIMS, select_claims
from .subjects.builtin import BuiltIn

__all__ = [
    "CLAIMS",
    "BuiltIn",
    "Claim",
    "Equality",
    "Evidence",
    "Extremal",
    "Inequality",
    "Series",
    "Status",
    "claim",
    "get_exit_code",
    "run_claim",
    "select_claims",
]
