"""The definition of a claim: a statement, its pinned cases, a strategy that generates more, and a check function."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal, get_type_hints

from hypothesis.strategies import SearchStrategy
from pydantic import TypeAdapter

from fnocheck.core.causes import Cause

from ..options import Profile
from .evidence import Kind
from .measurements import Diagnosis, Equality, Inequality
from .rates import Series

type Subject = object
"""The code under test, where none of its methods is called. A check that calls one uses that method's Protocol."""

Measurement = Inequality | Equality | Series

Check = Callable[[Any, Any], Iterable[Measurement]]
"""Takes a subject and a case. Each check function declares its own types for both."""

MIN_SHARP_RATIO = 0.5
"""A bound is loose if none of its extremal cases reaches this ratio of the observed value to the bound."""


@dataclass(frozen=True)
class Extremal:
    """A case on which the observed value is a known fraction of the bound.

    The claim fails unless the case reaches `ratio`. This rejects a subject that satisfies the bound trivially, for
    example by returning zero.

    Attributes:
        case: the case to pass to the check function.
        ratio: the expected value of observed / bound, to three decimals.
        description: a name for the case in reports.
        label: selects the inequality that must reach `ratio`. By default it is the one with the largest ratio.

    Examples:
        >>> from dataclasses import dataclass
        >>> import fnocheck
        >>> @dataclass(frozen=True)
        ... class NumberCase:
        ...     x: float
        >>> @fnocheck.claim(
        ...     id="example.parabola", family="Bounds", kind="bound", source="Calculus", statement="x (1 - x) <= 1/4.",
        ...     hypotheses="x is real.", extremal=(fnocheck.Extremal(NumberCase(0.5), 1.0, "the vertex"),),
        ... )
        ... def check_parabola(subject: None, case: NumberCase):
        ...     yield fnocheck.Inequality("x (1 - x)", case.x * (1 - case.x), 0.25)
        >>> fnocheck.run_claim(check_parabola).runs[0].extremal[0].reached
        1.0
    """

    case: Any
    ratio: float
    description: str
    label: str | None = None


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A statement about a subject or about the mathematics, with the cases and the function that check it.

    The decorator `claim` creates one from a check function.

    Attributes:
        id: a lowercase dotted name that starts with the topic, such as `picard.contraction`.
        family: the heading under which reports list the claim.
        kind: "identity", "agreement", "bound", "rate" or "erratum". It determines which measurements `check` may yield.
        source: the paper, and the theorem or equation in it.
        statement: what is claimed, as reports show it.
        hypotheses: the assumptions of the statement. Every case must satisfy them.
        check: takes the subject and a case, and yields measurements. Its second parameter must be annotated with the
            class of the cases, a frozen dataclass, so that a failing case can be stored as JSON.
        needs: the names of the subject's methods that `check` calls. If one is missing, the claim is `unsupported`.
            If `needs` is empty, the claim is about the mathematics alone, and its subject is None.
        pinned: the cases that run first, in every profile.
        extremal: the pinned cases that must reach a known ratio to the bound. A bound requires at least one.
        strategy: a Hypothesis strategy that generates further cases.
        loose: the reason why no extremal case reaches half of the bound. It is required if none does.
        effort: multiplies the profile's number of generated cases. Use a value below 1 if cases are expensive.
        precision: "each" runs the claim in every dtype, "float32" or "float64" only in that one, and "any" only in
            the last one.
        cuda: whether the claim requires a CUDA device.
        profile: the shortest profile that runs the claim.
        cause: the cause under which reports group a failure, unless `explain` returns another.
        explain: takes the subject and a failing case, and returns a `Diagnosis` of the root cause, or None to keep
            the original message.
        traits: maps descriptions, such as "axis 0 is odd", to conditions on a case, such as `grid[0] % 2 == 1`. If
            there are any, the pinned cases continue after a failure, and the report names the traits that separate
            the failing cases from the passing ones.
        simpler: takes a case, and yields the cases that are one step smaller. It replaces Hypothesis's shrinking, and
            also shrinks a pinned case that fails.
        applies_to: takes the subject and a pinned case, and returns whether to run that case. Unlike an unsupported
            case, an omitted one is not counted.
        expand: takes the subject and a pinned case, and yields the cases that run in its place, such as one for each
            operator of a model. Each has its own result, so that a known failure of one does not hide another. If it
            yields none or raises, the pinned case runs unchanged.

    Raises:
        ValueError: if `id` is malformed, if there is no pinned or extremal case, or if a bound has no extremal case or
            is loose without a reason.

    Examples:
        >>> from fnocheck import CLAIMS
        >>> CLAIMS["spectral.linearity"].needs
        ('spectral_layer',)
    """

    id: str
    family: str
    kind: Kind
    source: str
    statement: str
    hypotheses: str
    check: Check
    needs: tuple[str, ...] = ()
    pinned: tuple[Any, ...] = field(default=(), repr=False)
    extremal: tuple[Extremal, ...] = field(default=(), repr=False)
    strategy: SearchStrategy[Any] | None = field(default=None, repr=False)
    loose: str | None = None
    effort: float = 1.0
    precision: Literal["each", "float32", "float64", "any"] = "each"
    cuda: bool = False
    profile: Profile = "quick"
    cause: Cause | None = None
    explain: Callable[[Any, Any], Diagnosis | None] | None = field(default=None, repr=False)
    traits: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    simpler: Callable[[Any], Iterable[Any]] | None = field(default=None, repr=False)
    applies_to: Callable[[Any, Any], bool] | None = field(default=None, repr=False)
    expand: Callable[[Any, Any], Iterable[Any]] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]*(\.[a-z0-9_]+)+", self.id):  # The id appears in file names and commands.
            raise ValueError(f"id must be a lowercase dotted name, such as topic.some_name, got {self.id!r}")
        if not self.cases:
            raise ValueError(f"{self.id} must have a case in `pinned` or `extremal`, got none")
        if self.kind != "bound":
            return
        if not self.extremal:
            raise ValueError(f"{self.id} is a bound, so it must have a case in `extremal`, got none")
        max_ratio = max(extremal.ratio for extremal in self.extremal)
        if max_ratio < MIN_SHARP_RATIO and not self.loose:
            raise ValueError(
                f"{self.id} must have an extremal ratio >= {MIN_SHARP_RATIO} or a reason in `loose`, got {max_ratio}"
            )

    @property
    def cases(self) -> list[tuple[Any, Extremal | None]]:
        """The cases that run in every profile, each with its `Extremal` if it has one."""
        return [(extremal.case, extremal) for extremal in self.extremal] + [(case, None) for case in self.pinned]

    @property
    def is_about_model(self) -> bool:
        """Whether the claim belongs to `check_model` or to `compare_models`."""
        return self.id.startswith("model.") and self.needs[:1] in (("run_model",), ("run_candidate",))

    @cached_property
    def codec(self) -> TypeAdapter[Any]:
        """The converter of this claim's cases to and from JSON."""
        # Only the case's annotation is evaluated, since the subject's class may be imported under TYPE_CHECKING.
        case_parameter = list(inspect.signature(self.check).parameters.values())[1]
        annotated = SimpleNamespace(__annotations__={"case": case_parameter.annotation})
        return TypeAdapter(get_type_hints(annotated, getattr(inspect.unwrap(self.check), "__globals__", {}))["case"])


def claim(**fields: Any) -> Callable[[Check], Claim]:
    """Return a decorator that turns a check function into a `Claim`.

    Parameters:
        **fields: the attributes of `Claim`, except `check`.

    Returns:
        A decorator. The decorated name refers to the claim, and the function is its attribute `check`.

    Examples:
        >>> from dataclasses import dataclass
        >>> import fnocheck
        >>> @dataclass(frozen=True)
        ... class SumCase:
        ...     n: int
        >>> @fnocheck.claim(
        ...     id="example.odd_sum", family="Sums", kind="identity", source="Induction",
        ...     statement="The first n odd numbers sum to n^2.", hypotheses="n >= 0.", pinned=(SumCase(5),),
        ... )
        ... def check_odd_sum(subject: None, case: SumCase):
        ...     yield fnocheck.Equality("the sum", sum(range(1, 2 * case.n, 2)), case.n**2)
        >>> print(fnocheck.run_claim(check_odd_sum).status)
        pass
    """
    return lambda check: Claim(check=check, **fields)
