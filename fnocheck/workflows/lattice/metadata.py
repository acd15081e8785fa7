"""The description of a training run that its checkpoint stores."""

from pydantic import BaseModel

from fnocheck.core.validation import Positive

from .options import LatticeOptions


class LatticeMetadata(BaseModel):
    """The description of a run in its checkpoint.

    Attributes:
        request: the options of the run.
        sha256: the hash of the data file, or None for generated data.
        seconds: the total duration of the completed epochs.
        devices: the devices on which those epochs ran.
        input_keys: the arrays of the data file whose channels are the input.
        target_keys: those of the target.
        is_time_step: whether the model maps the leading input channels to their values at the next time.
        time_step: the duration of that step, if the data file has equally spaced times.
    """

    request: LatticeOptions
    sha256: str | None
    seconds: float = 0
    devices: list[str] = []
    input_keys: list[str] = []
    target_keys: list[str] = []
    is_time_step: bool = False
    time_step: Positive | None = None
