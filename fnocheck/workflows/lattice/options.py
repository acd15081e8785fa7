"""The options of `fnocheck train lattice`. The defaults are the paper's FNO-HC-LAT and its problem."""

from typing import Annotated, Literal, Self

from pydantic import Field
from torch import Tensor

from fnocheck import impl
from fnocheck.core.validation import Count, Positive, Seed
from fnocheck.impl.data.pairs import Selection
from fnocheck.impl.lattice.embedding import Embedding
from fnocheck.impl.lattice.index_sets import build_index_set
from fnocheck.impl.lattice.training import Loss
from fnocheck.properties.studies.lattice.problem import Problem

GENERATOR_OPTIONS = (
    "preset",
    "dim",
    "field_bound",
    "eta",
    "chebyshev",
    "points",
    "training_points",
    "grid",
    "samples",
    "test_samples",
    "data_seed",
    "loss",
)
"""The options that apply only to generated data."""

_HOLOMORPHIC_OPTIONS = {
    "activation": "quadratic",
    "embedding": "sinusoidal",
    "training_points": 128,
    "learning_rate": 0.012,
}

PRESET_OPTIONS: dict[str, dict[str, object]] = {
    "fast": _HOLOMORPHIC_OPTIONS | {"widths": (3, 15, 15, 15), "epochs": 20},
    "accurate": _HOLOMORPHIC_OPTIONS | {"widths": (4, 20, 20, 20, 20), "epochs": 26},
}
"""The defaults that each --preset replaces. The solution is holomorphic in the field a, and so are these models."""


class LatticeOptions(Problem):
    """The fields are stored in checkpoints. `fnocheck train lattice --help` describes each."""

    preset: Literal["fast", "accurate"] | None = None
    data: str | None = None
    test_data: str | None = None
    input_key: str | None = None
    target_key: str | None = None
    axes: tuple[str, ...] | None = None
    padding: Annotated[float, Field(ge=0, le=2)] | None = None
    samples: Count = 1024
    test_samples: Count = 4096
    points: Count = 1024
    training_points: Count | None = None
    grid: bool = False
    z: tuple[int, ...] | None = None
    box: bool = False
    bound: str = "9"
    widths: tuple[Count, ...] = (16, 16, 16)
    lifting_widths: tuple[Count, ...] = ()
    projection_widths: tuple[Count, ...] = ()
    embedding: Embedding = "periodic"
    activation: str = "gelu"
    optimiser: Literal["soap", "adam"] = "soap"
    decay: Literal["cosine", "plateau"] = "cosine"
    loss: Loss = "squared"
    epochs: Count = 100
    batch: Count = 16
    learning_rate: Positive | None = None
    seed: Seed = 0

    def apply_defaults(self) -> Self:
        """Return the options of a new run, whose unset fields depend on `preset` and `optimiser`.

        The default of the field `loss` itself remains "squared", for checkpoints that do not store it.
        """
        defaults = dict(PRESET_OPTIONS[self.preset]) if self.preset else {}
        if self.data is None and self.optimiser == "soap":
            defaults["loss"] = "norm"
        return self.model_copy(update={name: defaults[name] for name in defaults.keys() - self.model_fields_set})

    @property
    def problem(self) -> Problem:
        return Problem.model_validate(self.model_dump(include=set(Problem.model_fields)))

    @property
    def selection(self) -> Selection:
        return Selection(self.input_key, self.target_key, self.axes)

    @property
    def schedule(self) -> impl.Schedule:
        learning_rate = self.learning_rate or (0.04 if self.optimiser == "soap" else 0.01)
        return impl.Schedule(
            learning_rate=learning_rate, **self.model_dump(include={"epochs", "batch", "seed", "decay", "optimiser"})
        )

    def build_modes(self, dim: int) -> Tensor:
        """Return the model's index set in dimension `dim`, (modes, dim)."""
        return build_index_set(dim, self.bound, self.omega, self.rho, self.box)
