"""A reference model and a candidate as a subject of the claims `model.same_*`."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, Shape
from ...core.compared_model import ComparedModel
from ...core.model_layout import ModelLayout
from .exported_archive import load_exported_program
from .jax_detection import accepts_tracers, get_array_types, is_jax_model
from .onnx_model import OnnxModel
from .pair_layouts import RearrangedModel, has_same_axes
from .pair_scripts import LIST_ARRAYS
from .pair_torch import ComparedTorchModel
from .trees import replace_leaves


class ModelPair:
    """Two models that should compute the same function. Neither model, nor the random state, is changed.

    Parameters:
        reference: a torch or JAX module or function.
        candidate: another one, which may be compiled, scripted or exported, or the path of a `.pt2` or `.onnx` file.
            It receives the reference's inputs in its own framework and precision. A JAX model that accepts only a
            single sample is called once for each.
        example_input: the reference's example: an array, a tuple of positional or a dict of keyword arguments.
        candidate_input: an example of the candidate, if it orders the axes or names the arguments differently.
        device: where the models run. The default is where each of them is.

    Raises:
        ValueError: if a file is malformed, could run code, or was exported for inputs other than the example's.
        OSError: if a file cannot be read.

    Examples:
        >>> import torch
        >>> from fnocheck import CLAIMS, run_claim
        >>> from fnocheck.adapters.models.pair import ModelPair
        >>> pair = ModelPair(torch.nn.GELU(), torch.nn.GELU("tanh"), torch.randn(2, 1, 8))
        >>> print(run_claim(CLAIMS["model.same_example"], pair).status)
        fail
    """

    script_helpers = LIST_ARRAYS

    def __init__(
        self, reference: Any, candidate: Any, example_input: Any, candidate_input: Any = None, device: str | None = None
    ) -> None:
        self.reference = _create_member(reference, example_input, device)
        self.dtype: str = self.reference.dtype
        self.example_inputs: list[Array] = self.reference.example_inputs
        self.input_paths: list[str] = self.reference.input_paths
        if isinstance(candidate, str | os.PathLike):
            self._candidate = self._load_file(Path(candidate), example_input, device)
        else:
            if candidate_input is None:
                candidate_input = self._derive_candidate_input(candidate, example_input)
            self._candidate = _create_member(candidate, candidate_input, device)
        self.device: str = self.reference.device if self.reference.device != "cpu" else self._candidate.device

    @property
    def is_compiled(self) -> bool:
        """Whether a call on a new shape may compile one of the models."""
        return any(getattr(model, "is_compiled", False) for model in (self.reference, self._candidate))

    @property
    def layout(self) -> ModelLayout:
        """The reference's layout."""
        layout: ModelLayout = self.reference.layout
        return layout

    @cached_property
    def candidate(self) -> ComparedModel:
        """The candidate, as a function of arrays in the reference's layout."""
        candidate: ComparedModel = self._candidate
        if [array.shape for array in candidate.example_inputs] == [array.shape for array in self.example_inputs]:
            return candidate
        if has_same_axes(self._candidate.layout, self.layout):  # Only the size of its example differs.
            return candidate
        return RearrangedModel(candidate, self._candidate.layout, self.layout)

    def create_inputs(
        self, batch_size: int | None = None, grid: Shape | None = None, seed: int = 0, smooth: bool = False
    ) -> list[Array]:
        """Return inputs like the example. `SupportsModel.create_inputs` describes the parameters."""
        inputs: list[Array] = self.reference.create_inputs(batch_size, grid, seed, smooth)
        return inputs

    def run_reference(self, inputs: Sequence[Array]) -> list[Array]:
        """Return the arrays of the reference's output."""
        outputs: list[Array] = self.reference.run_model(inputs)
        return outputs

    def run_candidate(self, inputs: Sequence[Array]) -> list[Array]:
        """Return the arrays of the candidate's output."""
        return list(self.candidate.compute_outputs(inputs).values())

    def _derive_candidate_input(self, candidate: Any, example_input: Any) -> Any:
        """Return the example with NumPy arrays, and only its first sample if a JAX `candidate` takes no batch."""
        converted = replace_leaves(example_input, get_array_types(), self.example_inputs)
        if is_jax_model(candidate, converted) and accepts_tracers(candidate, converted):
            return converted
        if not hasattr(candidate, "forward") and (field := max(self.example_inputs, key=np.ndim)).ndim > 1:
            samples = [array[0] if array.shape[:1] == field.shape[:1] else array for array in self.example_inputs]
            sample = replace_leaves(example_input, get_array_types(), samples)
            if is_jax_model(candidate, sample) and accepts_tracers(candidate, sample):
                return sample
        return converted

    def _load_file(self, path: Path, example_input: Any, device: str | None) -> Any:
        if path.suffix.lower() not in (".pt2", ".onnx"):
            raise ValueError(f"the candidate's file must end in .pt2 or .onnx, got {path}")
        if not path.is_file():
            raise FileNotFoundError(f"the candidate's file {path} does not exist")
        member: ComparedModel
        if path.suffix.lower() == ".onnx":
            member = OnnxModel(path.absolute(), dict(zip(self.input_paths, self.example_inputs, strict=True)))
        else:
            converted = replace_leaves(example_input, get_array_types(), self.example_inputs)
            member = ComparedTorchModel(load_exported_program(path), converted, device, path.absolute())
        try:
            member.compute_outputs(member.example_inputs)
        except Exception as error:
            shapes = ", ".join(str(array.shape) for array in self.example_inputs)
            raise ValueError(f"{path} must accept the example, which has the shapes {shapes}, but {error}") from error
        return member


def _create_member(model: Any, example_input: Any, device: str | None) -> Any:
    if is_jax_model(model, example_input):
        from .pair_jax import ComparedJaxModel

        return ComparedJaxModel(model, example_input, device)
    return ComparedTorchModel(model, example_input, device)
