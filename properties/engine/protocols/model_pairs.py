"""The Protocol of a reference model with a candidate. `ModelPair` implements it."""

from collections.abc import Sequence
from typing import Protocol

from fnocheck.core.arrays import Array, Shape
from fnocheck.core.compared_model import ComparedModel
from fnocheck.core.model_layout import ModelLayout


class SupportsComparison(Protocol):
    """Two models that should compute the same function. The claims `model.same_*` need these members.

    Attributes:
        device: a CUDA device if one of the models runs on it, and otherwise "cpu".
        example_inputs: the arrays of the reference's example.
        input_paths: the subscripts that select each of these arrays from the example.
        script_helpers: the source that `ComparedModel.format_script_function` relies on.
    """

    device: str
    example_inputs: list[Array]
    input_paths: list[str]
    script_helpers: str

    @property
    def reference(self) -> ComparedModel:
        """The model that defines the expected values."""

    @property
    def candidate(self) -> ComparedModel:
        """The model under test, as a function of arrays in the reference's layout."""

    @property
    def layout(self) -> ModelLayout:
        """The reference's layout."""

    def create_inputs(
        self, batch_size: int | None = None, grid: Shape | None = None, seed: int = 0, smooth: bool = False
    ) -> list[Array]:
        """Return inputs like the example, as `SupportsModel.create_inputs` does."""

    def run_candidate(self, inputs: Sequence[Array], /) -> list[Array]:
        """Return the arrays of the candidate's output."""
