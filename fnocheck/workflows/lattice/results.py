"""The results of the lattice workflows. Their fields are stored in summary.json and reproduction.json."""

from typing import Literal

from pydantic import BaseModel

from fnocheck.certificates.risk import RiskResult
from fnocheck.properties.studies.lattice.results import Certificate

from ..summary import RunSummary

FieldValues = list[list[list[float]]]
"""The real and the imaginary part of a field on a two-dimensional grid."""


class LatticeResult(RunSummary):
    """The content of summary.json. The errors are the relative errors of Section 4.3; `history` has their squares.

    For a data file, `mean_test_error` is the mean over the test pairs of the relative error of each. `padding` and
    `symmetries` describe the domain of a `GridFNO`.
    """

    seconds: float
    modes: int
    points: int
    generating_vector: list[int] | None
    parameters: int
    history: list[float]
    validation_error: float
    test_error: float
    test_samples: int
    test_points: int
    certificate: Certificate | None
    held_out_risk: RiskResult | None = None
    mean_test_error: float | None = None
    padding: list[float] | None = None
    symmetries: tuple[str, ...] = ()


class VariantResult(BaseModel):
    """The runs, one for each seed, of a `variant` of the model whose index set has the size parameter M = `bound`."""

    variant: str
    bound: int
    runs: list[LatticeResult]


class Reproduction(BaseModel):
    """The content of reproduction.json.

    Attributes:
        tables: the four variants in d = 2, for each M.
        dimension: the FNO with a grid and a box, and the lattice model, in d = 4.
        fields: the fields of Figures 3 to 5, by name.
    """

    format: Literal[1] = 1
    preset: str
    device: str
    protocol: str
    tables: list[VariantResult]
    dimension: list[VariantResult]
    fields: dict[str, FieldValues]
