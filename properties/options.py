"""The options that determine the result of a run."""

import re
from dataclasses import dataclass
from typing import Literal

Profile = Literal["quick", "ci", "deep"]

MAX_EXAMPLES_BY_PROFILE: dict[Profile, int] = {"quick": 20, "ci": 100, "deep": 1000}
"""The number of cases that Hypothesis generates for a claim in each dtype, after the pinned cases."""

DTYPES = ("float32", "float64")

BUILT_IN = "builtin"
"""The name of the subject that consists of the models in `fnocheck.impl`."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of a run.

    Attributes:
        subject: the subject's name, in the syntax of `--subject`.
        profile: selects the number of generated cases and the timeouts.
        seed: the seed of the generated cases.
        device: "cpu", "cuda" or "cuda:N".
        cuda_device: the device of the claims that require CUDA, if only those run there and `device` is "cpu".
        dtypes: the precisions in which the subject runs.
        command: the command of the run. For "check" and "compare", `subject` names the function that builds the model.
        candidate: for "compare", the name of the candidate; `subject` is then the reference.
    """

    subject: str = BUILT_IN
    profile: Profile = "quick"
    seed: int = 0
    device: str = "cpu"
    dtypes: tuple[str, ...] = DTYPES
    command: Literal["run", "check", "compare"] = "run"
    candidate: str | None = None
    cuda_device: str | None = None

    def get_claim_device(self, requires_cuda: bool) -> str:
        """Return the device of a claim whose attribute `cuda` is `requires_cuda`."""
        return self.cuda_device if requires_cuda and self.cuda_device else self.device

    @property
    def device_summary(self) -> str:
        """The devices of the run, as reports show them."""
        return f"{self.device}, with the CUDA claims on {self.cuda_device}" if self.cuda_device else self.device


def select_dtypes(dtype: str | None) -> tuple[str, ...]:
    """Return only `dtype`, or all dtypes if it is None."""
    return (dtype,) if dtype else DTYPES


def validate_device_name(device: str | None) -> None:
    """Raise ValueError unless `device` is None, "cpu", "cuda" or "cuda:N"."""
    if device is not None and not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", device):
        raise ValueError(f"the device must be cpu, cuda or cuda:N, got {device!r}")
