"""A checkpoint is one safetensors file: the trainer's state, with the configuration as JSON in its metadata."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import torch
from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from ..arguments import validate_regular_file
from .schedule import Schedule
from .trainer import load_weights

FORMAT = "1"
_EXPECTED_FILE = "expected the checkpoint.safetensors that `fnocheck train` writes"


class Configuration(BaseModel):
    """The settings from which a checkpoint's model is rebuilt and its training is resumed.

    Attributes:
        schedule: the hyperparameters of the trainer.
        origin: metadata of the training data. The model does not read it.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    schedule: Schedule
    origin: dict[str, JsonValue] = {}

    @property
    @abstractmethod
    def min_weight_count(self) -> int:
        """A lower bound on the number of real weights of the model."""

    @abstractmethod
    def build_model(self) -> nn.Module:
        """Return the untrained model."""


class ModelFactory[Model: nn.Module](Protocol):
    """A `Configuration`, with the type of its model."""

    def build_model(self) -> Model: ...


def serialize_checkpoint(config: BaseModel, state: Mapping[str, Tensor]) -> bytes:
    """Return the content of a checkpoint file."""
    return save(dict(state), {"fnocheck_format": FORMAT, "config": config.model_dump_json()})


def read_checkpoint[Config: Configuration](path: Path, config_type: type[Config]) -> tuple[Config, dict[str, Tensor]]:
    """Return the configuration and the trainer's state. Raise ValueError unless `path` is a valid checkpoint."""
    try:
        with safe_open(validate_regular_file(path), "pt") as file:
            config = _parse_metadata(path, file.metadata() or {}, config_type)
            names = file.keys()
            state = {name: file.get_tensor(name).clone() for name in names}
    except SafetensorError as error:
        raise ValueError(f"{path} is not a safetensors file: {error}; {_EXPECTED_FILE}") from None
    # This check keeps a small file from allocating a large model.
    value_count = sum(tensor.numel() for tensor in state.values())
    if value_count < config.min_weight_count:
        raise ValueError(
            f"the weights in {path} do not fit their configuration: it needs {config.min_weight_count}, "
            f"and has {value_count}"
        )
    for name, tensor in state.items():
        if tensor.dtype not in (torch.float32, torch.float64, torch.int64):
            raise ValueError(f"in {path}, {name} must be float32, float64 or int64, got {tensor.dtype}")
        if not bool(tensor.isfinite().all()):
            raise ValueError(f"in {path}, {name} is not finite")
    return config, state


def _parse_metadata[Config: Configuration](path: Path, metadata: dict[str, str], config_type: type[Config]) -> Config:
    file_format = metadata.get("fnocheck_format")
    if file_format is None:
        raise ValueError(f"{path} has no checkpoint format in its metadata; {_EXPECTED_FILE}")
    if file_format != FORMAT:
        raise ValueError(f"{path} has checkpoint format {file_format}, but this version reads format {FORMAT}")
    config_json = metadata.get("config", "")
    try:
        return config_type.model_validate_json(config_json)
    except ValidationError as error:
        _reject_other_model(path, config_json, config_type)
        first_error = error.errors()[0]
        raise ValueError(f"{path} has a bad configuration: {first_error['msg']} at {first_error['loc']}") from None


def _reject_other_model(path: Path, config_json: str, expected_type: type[Configuration]) -> None:
    """Raise ValueError if `config_json` is a valid configuration of a type other than `expected_type`."""
    for actual_type in Configuration.__subclasses__():
        with suppress(ValidationError):
            actual_type.model_validate_json(config_json)
            actual = actual_type.__name__.removesuffix("Config")
            expected = expected_type.__name__.removesuffix("Config")
            raise ValueError(
                f"{path} holds a {actual} FNO, from `fnocheck train {actual.lower()}`; expected a {expected} FNO"
            )


def restore_model[Model: nn.Module](config: ModelFactory[Model], state: Mapping[str, Tensor]) -> Model:
    """Return the model for a result of `read_checkpoint`, in the dtype of its stored weights."""
    model = config.build_model()
    keys = [f"model.{name}" for name, _ in model.named_parameters()]
    dtypes = {state[key].dtype for key in keys if key in state}
    if len(dtypes) > 1 or torch.int64 in dtypes:
        raise ValueError(f"the weights must all be float32 or all float64, got {sorted(map(str, dtypes))}")
    load_weights(model.to(dtypes.pop()) if dtypes else model, state)
    return model
