"""Loads a `state_dict` that was saved before its model had extra state."""

from typing import Any

from torch import nn


def allow_missing_extra_state(model: nn.Module) -> None:
    """Make `model.load_state_dict` keep the current extra state if the `state_dict` has none."""
    model.register_load_state_dict_pre_hook(_add_missing_extra_state)


def _add_missing_extra_state(model: nn.Module, state_dict: dict[str, Any], prefix: str, *_: object) -> None:
    state_dict.setdefault(f"{prefix}_extra_state", model.get_extra_state())
