"""Conditions (12) and (17), under which the Picard map is a contraction of a ball into itself."""

import sys
from dataclasses import dataclass

from ..arguments import validate_positive


@dataclass(frozen=True, kw_only=True)
class Regime:
    """Parameters that satisfy condition (12): R + TLM <= M and TL < 1.

    Attributes:
        radius: R, the bound on the absolute value of u0.
        bound: M, the bound on the absolute value of u.
        lipschitz: L, the Lipschitz constant of the nonlinearity on [-M, M].
        horizon: T, the duration of one block of time.

    Raises:
        ValueError: if a parameter is not positive, or condition (12) fails.

    Examples:
        >>> from fnocheck.impl import Regime
        >>> Regime(radius=0.5, bound=1, lipschitz=2, horizon=0.125).compute_contraction()
        0.25
    """

    radius: float
    bound: float
    lipschitz: float
    horizon: float

    def __post_init__(self) -> None:
        for name in ("radius", "bound", "lipschitz", "horizon"):
            object.__setattr__(self, name, validate_positive(name, getattr(self, name)))
        self.compute_contraction()

    def compute_contraction(self, norm: float = 1) -> float:
        """Return the contraction constant delta = C T L for a semigroup whose `norm` is C.

        Raises:
            ValueError: unless condition (17) holds. For C = 1 it is condition (12).
        """
        delta = norm * self.horizon * self.lipschitz
        parameters = f"R = {self.radius}, M = {self.bound}, L = {self.lipschitz}, T = {self.horizon}"
        condition = "(12)" if norm == 1 else f"(17), with the semigroup's norm C = {norm},"
        factor = "" if norm == 1 else "C"
        if delta >= 1:
            raise ValueError(f"condition {condition} needs {factor}TL < 1, but {factor}TL = {delta} for {parameters}")
        image_radius = norm * self.radius + delta * self.bound
        # Four inputs and three operations are rounded, so an equality can be exceeded by 7 unit roundoffs.
        if image_radius > self.bound * (1 + 4 * sys.float_info.epsilon):
            max_horizon = (1 / norm - self.radius / self.bound) / self.lipschitz
            advice = f"T may be at most {max_horizon}" if max_horizon > 0 else f"M must exceed {factor}R"
            terms = f"{factor}R + {factor}TLM"
            raise ValueError(
                f"condition {condition} needs {terms} <= M, but {terms} = {image_radius} for {parameters}; {advice}"
            )
        return delta
