"""Adapts py-pde's explicit solvers, with its second-order finite differences, to the subject interface."""

from collections.abc import Callable
from math import pi
from typing import Any

from pde.fields.scalar import ScalarField
from pde.grids.cartesian import CartesianGrid
from pde.pdes.base import PDEBase

from ..core.arrays import Array

SOLVER_ORDERS = {"euler": 1, "runge-kutta": 4}


class _Equation(PDEBase):
    """u_t = Laplacian(u) + reaction(t, u), with periodic boundary conditions."""

    def __init__(self, reaction: Callable[[float, Array], Array]) -> None:
        super().__init__()
        self.reaction = reaction

    def evolution_rate(self, state: Any, t: float = 0) -> Any:
        # `laplace` defaults to numba, whatever backend the solver has, and SciPy's needs equal spacings on all axes.
        # A forward and a backward difference give the same stencil.
        gradient = state.gradient("periodic", backend="scipy", method="forward")
        return gradient.divergence("periodic", backend="scipy", method="backward") + self.reaction(t, state.data)


class PyPDE:
    """A `heat_solver` and a `forced_heat_solver` with a fixed step. `solver` is a key of `SOLVER_ORDERS`."""

    dtype = "float64"
    space_order = 2
    node_offset = 0.5
    packages = ("py-pde",)

    def __init__(self, solver: str = "euler") -> None:
        if solver not in SOLVER_ORDERS:
            raise ValueError(f"py-pde's solver must be one of {', '.join(SOLVER_ORDERS)}, got {solver!r}")
        self.solver = solver
        self.time_order = SOLVER_ORDERS[solver]

    def heat_solver(self, u0: Array, F: Any, T: float, steps: int) -> Any:
        return self.forced_heat_solver(u0, lambda t, u: F(u), T, steps)

    def forced_heat_solver(self, u0: Array, F: Any, T: float, steps: int) -> Any:
        state = ScalarField(CartesianGrid([(0, 2 * pi)] * u0.ndim, u0.shape, periodic=True), u0)
        options: dict[str, Any] = {"solver": self.solver, "adaptive": False, "tracker": None, "backend": "numpy"}
        final_state: Any = _Equation(F).solve(state, T, T / steps, **options)
        return final_state.data
