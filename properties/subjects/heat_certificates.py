"""The float64 certificate of the heat equation, as a subject."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import sympy

from fnocheck import impl
from fnocheck.core.error_bounds import MAX_BOUND_RATIO
from fnocheck.reference.certificates.reactions import approximate_in_floats

from ..engine.measurements import Array
from .base import TorchSubject
from .formulas import create_torch_reaction
from .input_writes import detect_input_writes

if TYPE_CHECKING:
    from fnocheck.impl.certificates.heat import SampleBounds


@lru_cache(maxsize=32)
def create_heat_equation(reaction: sympy.Expr, rates: tuple[float, ...], library: ModuleType = impl) -> Any:
    """Return the `HeatEquation` of `library` with the nonlinearity `reaction`, an expression in u."""
    function = create_torch_reaction(reaction, len(rates), library)
    return library.certificates.heat_equation.HeatEquation(rates, function, partial(approximate_in_floats, reaction))


@detect_input_writes
class HeatCertificateSubject(TorchSubject):
    def bound_heat_errors(
        self, reaction: sympy.Expr, rates: tuple[float, ...], u: Array, times: Sequence[float], norm: str
    ) -> list["SampleBounds"]:
        """Return the certificate of each rollout in `u`, (samples, times, *grid)."""
        equation = create_heat_equation(reaction, rates, self.library)
        heat = self.library.certificates.heat
        return list(heat.bound_heat_errors(equation, self._to_tensor(u), times, norm, MAX_BOUND_RATIO))

    def bound_by_heat_residual(
        self, reaction: sympy.Expr, u0: Array, slabs: Sequence[tuple[float, Array, float]]
    ) -> list[float]:
        """Return bounds on u - v in the sup norm and in L2 at the end of `slabs`, or infinities, on [0, 2 pi)^d.

        `u0` holds values. Each slab has its end, the Chebyshev-Fourier coefficients of v, and its budget.
        """
        certificates = self.library.certificates
        validation = certificates.heat_validation
        equation = create_heat_equation(reaction, (1.0,) * u0.ndim, self.library)
        state = validation.ErrorState.from_values(self._to_tensor(u0[None]))
        start = 0.0
        for end, coefficients, budget in slabs:
            series = self._to_tensor(coefficients[:, None])
            slab = certificates.heat_equation.Slab(start, end, series, state.direct.new_tensor([budget]))
            bound, is_valid, _ = validation.validate_slab(equation, state, slab)
            if not is_valid.all():
                return [math.inf, math.inf]
            state = validation.advance_state(slab, bound)
            start = end
        return [float(norm) for norm in (state.direct + state.damped.sum(-1))[0]]
