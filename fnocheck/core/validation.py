"""Validation of command-line options and stored values with pydantic."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=2**20)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def format_validation_error(error: ValidationError) -> str:
    """Describe the first failure in `error`. An unsupported format takes precedence, because it explains the others."""
    failure = min(error.errors(), key=lambda failure: failure["loc"] != ("format",))
    if failure["loc"] == ("format",) and failure["type"] == "literal_error":
        return f"it has format {failure['input']!r:.20}, but this version reads format {failure['ctx']['expected']}"
    location = ".".join(map(str, failure["loc"]))
    message = failure["msg"].removeprefix("Value error, ")
    return f"{location}: {message}" if location else message


def parse_options[Model: BaseModel](model_class: type[Model], values: Mapping[str, object]) -> Model:
    """Return `values` as a `model_class`. Raise ValueError, with the name of the option, if one is invalid."""
    try:
        return model_class.model_validate(values)
    except ValidationError as error:
        raise ValueError(f"--{format_validation_error(error).replace('_', '-', 1)}") from None
