"""Reads stored cases and other JSON files, with a size limit and with errors that name the cause."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, ValidationError

from fnocheck.core.validation import format_validation_error

MAX_FILE_BYTES = 2**20


class StoredCase(BaseModel):
    """A failing case as a file. Unlike a seed, it reproduces the case with any version of Hypothesis.

    `candidate` is that of a comparison, and `seed` is the random state from which a model's function built it.
    """

    format: Literal[1] = 1
    claim: str
    subject: str
    candidate: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    dtype: Literal["float32", "float64"] | None = None
    device: str | None = None
    message: str | None = None
    case: JsonValue


def read_case(path: Path) -> StoredCase:
    """Read the stored case at `path`. Raise ValueError if the file is not one."""
    return read_json(path, StoredCase, "a stored case")


def read_json[Model: BaseModel](
    path: Path, model: type[Model], description: str, max_bytes: int = MAX_FILE_BYTES
) -> Model:
    """Parse the file at `path` as `model`. A ValueError says that it is not `description`, such as "a report"."""
    try:
        return model.model_validate_json(read_text(path, description, max_bytes))
    except ValidationError as error:
        raise ValueError(f"{path} is not {description}: {format_validation_error(error)}") from None


def read_text(path: Path, description: str, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Read UTF-8 text of at most `max_bytes` bytes, with or without a byte order mark."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise ValueError(f"{path} is not {description}: it has more than {max_bytes} bytes")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not {description}: it is not UTF-8 text") from None
