"""The elliptic problem of the lattice paper."""

from fractions import Fraction
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from fnocheck import impl
from fnocheck.core.validation import Positive, Seed
from fnocheck.impl.lattice.index_sets import parse_rational


class Problem(BaseModel):
    """Eq. (66), with the `impl.RandomField` on the cross r(h) <= `field_bound`; `data_seed` selects its samples."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    dim: Annotated[int, Field(ge=1, le=32)] = 2
    field_bound: str = "9"
    omega: Annotated[int, Field(ge=1, le=4)] = 1
    rho: tuple[str, ...] | None = None
    eta: Positive = 0.2
    chebyshev: bool = False
    data_seed: Seed = 0

    def create_field(self) -> impl.RandomField:
        return impl.RandomField(
            self.dim, self.field_bound, self.omega, self.rho, eta=self.eta, chebyshev=self.chebyshev
        )

    @property
    def weights(self) -> tuple[Fraction, ...]:
        return tuple(parse_rational("each entry of rho", weight) for weight in self.rho or ["1"] * self.dim)
