"""The options of `fnocheck train picard`, and their defaults."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from fnocheck.core.validation import Count, Positive, format_validation_error
from fnocheck.impl import Interval, Rectangle, Torus
from fnocheck.impl.picard.operators import Operator
from fnocheck.impl.picard.reactions import Entrywise
from fnocheck.impl.picard.solver import MAX_STEPS

from ..options import parse_training_options

GENERATOR_OPTIONS = (
    "nonlinearity",
    "dim",
    "points",
    "radius",
    "smoothness",
    "kernel",
    "nu",
    "sensors",
    "scattered",
)
"""The options that apply only to generated data."""

STEP_REFINEMENT = 8
"""A trained model is compared with a solution that has this many times its steps."""

_ONE_DIMENSIONAL_OPERATORS: dict[str, Operator] = {
    "robin": Interval(left=1, right=1),
    "singular": Interval(singularities=((math.pi / 2, -1, 0.5),)),
    "delta": Interval(deltas=((math.pi / 2, 5),)),
    "variable": Interval(left=0, right=0, diffusion=(1, 0.2, 3, 0.5), potential=(0, 1)),
    "fractional": Torus(order=1),
    "biharmonic": Torus(order=4),
}


def _wrap_number(value: object) -> object:
    return (value,) if isinstance(value, int | float) else value


class PicardOptions(BaseModel):
    """The fields are stored in checkpoints. None selects a value that depends on other options or on the data."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    nonlinearity: str = "u - u**3"
    data: str | None = None
    test_data: str | None = None
    input_key: str | None = None
    target_key: str | None = None
    operator: str = "torus"
    dim: Annotated[int, Field(ge=1, le=3)] | None = None
    points: Annotated[int, Field(ge=4, le=2**20)] | None = None
    radius: Positive = 1.0
    smoothness: Positive | None = None
    kernel: Literal["matern", "squared-exponential"] = "matern"
    nu: Positive | None = None
    length: Annotated[tuple[Positive, ...] | None, BeforeValidator(_wrap_number)] = None
    diffusion: Positive | None = None
    axes: str | None = None
    sensors: Count | None = None
    scattered: bool = False
    samples: Count | None = None
    queries: Count = 32
    bound: Positive | None = None
    lipschitz: Positive | None = None
    horizon: Positive | None = None
    cutoff: Count | None = None
    taper: Literal["vallee-poussin", "fejer"] = "vallee-poussin"
    depth: Count = 5
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS // STEP_REFINEMENT)] = 8
    pieces: Count = 64
    epochs: Count = 40
    batch: Count = 32
    learning_rate: Positive = 0.3
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    def create_operator(self, dim: int | None) -> Operator:
        """Return the operator of --operator. Raise ValueError unless its dimension is `dim`, if that is not None."""
        operators = {"torus": Torus(dim or 1), **_ONE_DIMENSIONAL_OPERATORS}
        operators |= {name: Rectangle((math.pi,) * (dim or 1), name) for name in ("dirichlet", "neumann")}
        if self.operator in operators:
            operator = operators[self.operator]
        elif self.operator.lstrip().startswith("{"):
            adapter: TypeAdapter[Operator] = TypeAdapter(Annotated[Operator, Field(discriminator="kind")])
            try:
                operator = adapter.validate_json(self.operator, extra="forbid")
            except ValidationError as error:
                raise ValueError(f"--operator: {format_validation_error(error)}") from None
        else:
            raise ValueError(f"--operator must be JSON or one of {', '.join(operators)}, got {self.operator!r}")
        if dim not in (None, operator.dim):
            raise ValueError(f"the operator has dimension {operator.dim}, but the data have dimension {dim}")
        return operator

    def create_reaction(self, dim: int) -> Entrywise:
        """Return the F of --F as a torch function. sympy is imported here, since `fnocheck predict` never needs it."""
        from fnocheck.properties.subjects.formulas import create_torch_reaction
        from fnocheck.reference import parse

        reaction: Entrywise = create_torch_reaction(parse(self.nonlinearity, ("u",)), dim)
        return reaction

    def get_operator_fields(self) -> set[str]:
        """Return the fields that the JSON of a valid --operator sets."""
        return set(json.loads(self.operator)) if self.operator.lstrip().startswith("{") else set()


def format_lengths(lengths: Sequence[float]) -> str:
    """Return the value of --length for a message."""
    return " x ".join(f"{length:.4g}" for length in lengths)


def parse_picard_options(arguments: Mapping[str, object]) -> PicardOptions:
    """Return the validated options. Raise ValueError if one is out of range or would have no effect."""
    options = parse_training_options(PicardOptions, arguments, GENERATOR_OPTIONS)
    if options.data is None:
        for name in options.model_fields_set & {"diffusion", "axes"}:
            raise ValueError(f"--{name} needs --data")
        if options.length and len(options.length) > 1:
            raise ValueError(f"without --data, --length is one correlation length, got {options.length}")
    if options.scattered and not options.sensors:
        raise ValueError("--scattered needs --sensors")
    if options.nu and options.kernel != "matern":
        raise ValueError(f"--nu needs --kernel matern, got --kernel {options.kernel}")
    return options
