"""The results of the Picard workflows. Their fields are stored in summary.json or printed as JSON."""

from pydantic import BaseModel, Field

from fnocheck.certificates.risk import RiskResult

from ..summary import RunSummary


class PlanResult(BaseModel):
    """The sizes that `fnocheck plan` selects for the error `target`.

    Attributes:
        points: the number of points per axis of the grid for which `semigroup_norm` was computed.
        errors: bounds on the components of one block's error in the sup norm. Their sum is at most `target`.
        corollary_depth: the depth that Corollary 5.3 requires, a lower bound on `depth`.
        corollary_sensors: the number of sensors that it requires, a lower bound on `sensors`.
        risk_terms: the terms of Theorem 7.4 at `samples`, with probability 0.95.
        samples_for_target: the n at which the statistical terms equal the square of the target.
    """

    target: float
    samples: int
    radius: float
    bound: float
    lipschitz: float
    horizon: float
    semigroup_norm: float
    contraction: float
    taper: str
    depth: int
    cutoff: int
    points: int
    pieces: int
    sensors: int
    errors: dict[str, float]
    corollary_depth: int
    corollary_sensors: int
    risk_terms: dict[str, float]
    samples_for_target: float


class Polynomial(BaseModel):
    """The sum of `coefficients[i]` u^`exponents[i]`, within `max_deviation` of rho on the range of the data."""

    exponents: list[int]
    coefficients: list[float]
    max_deviation: float

    @property
    def expression(self) -> str:
        """The polynomial in the syntax of `--F`, with four significant digits."""
        terms = (
            f"{coefficient:.4g}*u" + (f"**{exponent}" if exponent > 1 else "")
            for exponent, coefficient in zip(self.exponents, self.coefficients, strict=True)
        )
        return " + ".join(terms).replace("+ -", "- ")


class NonlinearityCurve(BaseModel):
    """The learned nonlinearity.

    Attributes:
        u: the knots of rho.
        learned: rho at the knots.
        true: F at the knots, if it is known.
        visited: the range of u in the training data.
        polynomial: a short polynomial that fits rho on that range, if there is one.
    """

    u: list[float]
    learned: list[float]
    true: list[float] | None
    visited: tuple[float, float]
    polynomial: Polynomial | None = None


class RolloutResult(BaseModel):
    """The rollout from one test input.

    Attributes:
        x: the nodes of the first spatial axis.
        predicted: the prediction along that axis, for each of `times`.
        true: the solution along that axis, if it is known.
        errors: the error in the sup norm at each time, if the solution is known.
        baseline_errors: the same for rho = 0.
        clipped: whether a state exceeded R.
    """

    x: list[float]
    times: list[float]
    predicted: list[list[float]]
    true: list[list[float]] | None
    errors: list[float] | None
    baseline_errors: list[float] | None
    clipped: bool


class DataFit(BaseModel):
    """The identification of the equation from a data file.

    Attributes:
        value_range: the range of u in the training trajectories.
        nonlinearity_error: the standard error of F, as a root mean square over that range.
        diffusion_error: the relative standard error of the diffusion coefficient, or None if it was fixed.
        notes: the assumptions about the file.
    """

    value_range: tuple[float, float]
    nonlinearity_error: float
    diffusion_error: float | None
    notes: list[str]


class PicardResult(RunSummary):
    """The content of summary.json.

    Attributes:
        baseline_risk: the test risk of rho = 0, which `improvement` divides by `test_risk`.
        saturated: whether a slope on the range of the data is within 1% of L.
        risk_terms: the terms of Theorem 7.4, with probability 0.95.
        history: each epoch's empirical risk, divided by that of rho = 0.
        diffusion: the diffusion coefficient on a domain with `lengths`, or None if it varies in space.
        held_out_risk: the distribution-free bounds from the test samples.
    """

    regime: dict[str, float]
    training_samples: int
    test_samples: int
    training_risk: float
    test_risk: float
    test_risk_error: float | None
    baseline_risk: float
    improvement: float
    saturated: bool
    risk_terms: dict[str, float]
    history: list[float]
    nonlinearity: NonlinearityCurve
    rollout: RolloutResult
    diffusion: float | None = None
    lengths: list[float] = Field(default_factory=list)
    fit: DataFit | None = None
    held_out_risk: RiskResult | None = None
