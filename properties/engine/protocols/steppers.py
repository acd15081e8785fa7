"""The Protocols of subjects that solve u_t = Δu + F(u) on the torus [0, 2π)^d."""

from typing import Protocol

from fnocheck.core.arrays import Array
from fnocheck.reference.picard.forcing import Forcing
from fnocheck.reference.picard.nonlinearities import PiecewiseLinear, Polynomial, Sine

type Reaction = Polynomial | Sine | PiecewiseLinear


class SupportsHeatSolver(Protocol):
    """A subject of the claims `stepper.*`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsHeatSolver
        >>> from fnocheck.reference.picard.nonlinearities import Polynomial
        >>> subject: SupportsHeatSolver = BuiltIn()
        >>> subject.heat_solver(np.ones(4), Polynomial(()), 0.1, 4).round(6)  # F = 0
        array([1., 1., 1., 1.])
    """

    def heat_solver(self, u0: Array, F: Reaction, T: float, steps: int, /) -> Array:
        """Solve the equation with a time stepper.

        Parameters:
            u0: the initial values at the nodes of a uniform grid, (*grid).
            F: the reaction term. It accepts NumPy arrays and torch tensors, and `F.expr` is its sympy expression.
            T: the final time.
            steps: the number of equal time steps.

        Returns:
            The solution at the time `T`, (*grid).
        """


class SupportsHeatSolverBatch(Protocol):
    """A subject whose `heat_solver` is also checked on batches.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsHeatSolverBatch
        >>> from fnocheck.reference.picard.nonlinearities import Polynomial
        >>> class Batched(BuiltIn):
        ...     def heat_solver_batch(self, u0, F, T, steps):
        ...         return np.stack([self.heat_solver(sample, F, T, steps) for sample in u0])
        >>> subject: SupportsHeatSolverBatch = Batched()
        >>> subject.heat_solver_batch(np.ones((5, 4)), Polynomial(()), 0.1, 4).shape
        (5, 4)
    """

    def heat_solver_batch(self, u0: Array, F: Reaction, T: float, steps: int, /) -> Array:
        """Apply `heat_solver` to `u0`, (batch, *grid), and return (batch, *grid)."""


class SupportsForcedHeatSolver(Protocol):
    """A subject of the claims `stepper.forcing*`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsForcedHeatSolver
        >>> from fnocheck.reference.picard.forcing import Forcing
        >>> subject: SupportsForcedHeatSolver = BuiltIn()
        >>> subject.forced_heat_solver(np.zeros(4), Forcing(1, 0, frequency=1), 1.0, 16).round(5)  # F = cos t
        array([0.84147, 0.84147, 0.84147, 0.84147])
    """

    def forced_heat_solver(self, u0: Array, F: Forcing, T: float, steps: int, /) -> Array:
        """Solve u_t = Δu + F(t, u) from t = 0, at the order of `heat_solver`.

        Parameters:
            u0: the initial values at the nodes of a uniform grid, (*grid).
            F: the forcing, called as F(t, u). It accepts NumPy arrays and torch tensors, and `F.expr` is its sympy
                expression.
            T: the final time.
            steps: the number of equal time steps.

        Returns:
            The solution at the time `T`, (*grid).
        """


class SupportsPicard(Protocol):
    """A subject of the claims `picard.continuous_*` and of those on the orders of convergence.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsPicard
        >>> from fnocheck.reference.picard.nonlinearities import Polynomial
        >>> subject: SupportsPicard = BuiltIn()
        >>> subject.picard(np.full(8, 0.5), Polynomial(()), 0.1, 4, 2, 3).shape
        (5, 8)
    """

    def picard(self, u0: Array, F: Reaction, T: float, steps: int, cutoff: int, depth: int, /) -> Array:
        """Evaluate a Picard FNO with Fejér's cutoff.

        Parameters:
            u0: the initial values at the nodes of a uniform grid, (*grid).
            F: the reaction term. It accepts NumPy arrays and torch tensors, and `F.expr` is its sympy expression.
            T: the final time.
            steps: the number of equal time steps.
            cutoff: the largest retained wavenumber on each axis, N.
            depth: the number of Picard iterations.

        Returns:
            The last iterate at the times 0, T / steps, ..., T, (steps + 1, *grid).
        """


class SupportsPicardBatch(Protocol):
    """A subject whose `picard` is also checked on batches.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsPicardBatch
        >>> from fnocheck.reference.picard.nonlinearities import Polynomial
        >>> subject: SupportsPicardBatch = BuiltIn()
        >>> subject.picard_batch(np.full((2, 8), 0.5), Polynomial(()), 0.1, 4, 2, 3).shape
        (2, 5, 8)
    """

    def picard_batch(self, u0: Array, F: Reaction, T: float, steps: int, cutoff: int, depth: int, /) -> Array:
        """Apply `picard` to `u0`, (batch, *grid), and return (batch, steps + 1, *grid)."""
