"""A certificate and its hypotheses. The fields are stored in summary.json."""

from typing import Literal

from pydantic import BaseModel, JsonValue


class Derivative(BaseModel):
    """One partial derivative of the model's output.

    Attributes:
        variable: "x" for the spatial coordinates, or "y" for the parameters of the random field.
        axes: the index of the variable in each differentiation.
        measured: the largest absolute value at the sampled points.
        sharper: the bound of Theorem 6 (y) or 7 (x).
        simpler: the bound of Theorem 1 (y) or 3 (x).
    """

    variable: Literal["x", "y"]
    axes: tuple[int, ...]
    measured: float
    sharper: float
    simpler: float


class Certificate(BaseModel):
    """The constants of the regularity theorems for one model, and the resulting bounds.

    Attributes:
        gains: R_l for each layer.
        lifting: the norm of P.
        projection: the norm of Q.
        c_l: C_L.
        s_l: S_L.
        s_l_spatial: S-tilde_L, which replaces S_L in the bounds in x.
        j: J, the constant of the random field in the bounds in x.
        derivatives: the measured derivatives and their bounds.
        withheld: the reason why Theorems 3 and 7 do not apply, or None if they apply.
    """

    gains: tuple[float, ...]
    lifting: float
    projection: float
    c_l: float
    s_l: float
    s_l_spatial: float
    j: float
    derivatives: list[Derivative]
    withheld: str | None


class Hypothesis(BaseModel):
    """A hypothesis of the theorems. `holds` is None if it cannot be verified from the model."""

    name: str
    statement: str
    holds: bool | None

    @property
    def status(self) -> str:
        return {True: "holds", False: "fails", None: "not verified"}[self.holds]


class FieldCertificate(Certificate):
    """A certificate with its assumptions.

    Attributes:
        field: the options of the random field for which the bounds hold.
        hypotheses: the status of each hypothesis of the theorems.
    """

    field: dict[str, JsonValue]
    hypotheses: list[Hypothesis]
