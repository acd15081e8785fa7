"""Solves eq. (66), -div(a grad u) = f on the torus with mean 0, by Galerkin's method on any index set."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..arguments import check_size_limit, validate_positive, validate_tensors
from ..caching import call_untraced
from ..kernels.buffers import retain_freed_memory
from ..kernels.method import Method
from .ellipticity import validate_ellipticity
from .galerkin import create_galerkin_system
from .index_sets import validate_modes
from .refinement import solve_by_refinement

MAX_COUPLINGS = 2**26
"""The limit on len(field_modes) x len(modes)."""

MAX_ITERATIONS = 10_000
"""The limit on the iterations in double precision."""

_LOW_MODE_FRACTION = 9 / 16
"""A low mode has at most this fraction of the largest wavenumber on each axis."""

_MAX_HIGH_LOAD_FRACTION = 1e-4
"""The solution on the low modes is a useful guess only if the other modes have less than this fraction of the load."""

_GUESS_TOLERANCE = 1e-2
"""A residual on the low modes below this fraction of the load on the other modes does not improve the guess."""

_MIN_NESTED_SIZE = 2**9
_MIN_NESTED_VALUES = 2**14
"""Below these numbers of values in a sample and in a batch, the calls for the low modes cost more than they save."""


def forcing(modes: Tensor) -> Tensor:
    """Return the Fourier coefficients of the paper's right-hand side f, without its mean.

    That is (-1 + i) times the sum over j of 250 tanh(1.5 sin(2 pi x_j)).

    Parameters:
        modes: the index set, (modes, d).

    Returns:
        The coefficients, complex128 (modes,).

    Examples:
        >>> from fnocheck.impl import box, forcing
        >>> (forcing(box(1, 2)) != 0).tolist()
        [False, True, False, True, False]
    """
    validate_tensors(modes=modes)
    point_count = 256  # the coefficients fall below 1e-16 of the first by wavenumber 41
    angles = torch.arange(point_count, dtype=torch.float64) * (2 * math.pi / point_count)
    profile_coefficients = torch.fft.fft(250 * torch.tanh(1.5 * torch.sin(angles)), norm="forward")
    wavenumbers = modes.sum(dim=1)
    is_on_axis = (modes != 0).sum(dim=1) == 1
    is_nonzero = is_on_axis & (wavenumbers % 2 == 1) & (wavenumbers.abs() < point_count // 4)
    return torch.where(is_nonzero, (-1 + 1j) * profile_coefficients[wavenumbers % point_count], 0)


class EllipticSolver:
    """Solves -div(a grad u) = f for a batch of fields a, in complex128 and without assembling a dense matrix.

    Scaled by the Laplacian, the system is the sum over the field's modes k of a-hat(k) times a shift by k and a
    cosine. Its numerical range lies in the convex hull of the values of a. So if Re a > 0, the conjugate residual
    iteration converges at a rate that does not depend on the index set.

    Parameters:
        field_modes: the index set of a, (field modes, d).
        modes: the index set of u and f, (modes, d). The paper uses `box(2, 25)`.
        method: how to multiply by a: "fft", "matrix" for a sparse matrix, or "auto" for the cheaper of the two.

    Raises:
        ValueError: if len(field_modes) x len(modes) exceeds 2^26.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import EllipticSolver, RandomField, box, forcing
        >>> field = RandomField(1, 4, eta=0.2)
        >>> solver = EllipticSolver(field.modes, box(1, 8))
        >>> y = torch.rand(3, len(field.beta), dtype=torch.float64)
        >>> solver(field.coefficients(y), forcing(solver.modes)).shape
        torch.Size([3, 17])
    """

    def __init__(self, field_modes: Tensor, modes: Tensor, method: Method = "auto") -> None:
        if not isinstance(modes, np.ndarray):
            validate_tensors(modes=modes)
        self.modes = validate_modes(modes, modes.shape[-1])
        self.field_modes = validate_modes(field_modes, modes.shape[-1])
        check_size_limit("len(field_modes) x len(modes)", len(field_modes) * len(modes), MAX_COUPLINGS)
        mode_norms = self.modes.double().norm(dim=1)
        self._scale = torch.where(mode_norms > 0, 1 / (2 * math.pi * mode_norms), 0)
        directions = self.modes * (2 * math.pi * self._scale[:, None])
        self._system = create_galerkin_system(self.field_modes, self.modes, directions, method)
        self._method = method
        self._is_low_mode = (self.modes.abs() <= _LOW_MODE_FRACTION * self.modes.abs().amax(dim=0)).all(dim=1)
        if self._system.size >= _MIN_NESTED_SIZE:
            retain_freed_memory()

    @torch.no_grad()
    def __call__(self, field: Tensor, load: Tensor, tolerance: float = 1e-12) -> Tensor:
        """Solve for each row of `field`.

        Parameters:
            field: the coefficients of a, (batch, field modes).
            load: the coefficients of f, (modes,), with mean 0.
            tolerance: the bound on the relative residual in the H^-1 norm.

        Returns:
            The coefficients of u, complex128 (batch, modes).

        Raises:
            ValueError: if a field is not elliptic or its residual stays above `tolerance`. The message has its index.
        """
        validate_tensors(field=field, load=load)
        if field.ndim != 2 or field.shape[1] != len(self.field_modes):
            raise ValueError(f"field must have shape (batch, {len(self.field_modes)}), got {tuple(field.shape)}")
        if load.shape != (len(self.modes),):
            raise ValueError(f"load must have shape ({len(self.modes)},), got {tuple(load.shape)}")
        tolerance = validate_positive("tolerance", tolerance)
        field = field.to(torch.complex128)
        load = load.to(field)
        scale = self._scale.to(field.device)
        load_mean = float(load[scale == 0].abs().sum())
        if not load_mean <= 2**-48 * float(load.abs().max()):
            raise ValueError(f"load must be finite and have mean 0, got a mean of magnitude {load_mean:.6g}")
        validate_ellipticity(self.field_modes, field)
        solutions = field.new_empty(len(field), len(self.modes))
        for start, scaled_solutions, residuals in self._solve_chunks(field, load * scale, tolerance):
            is_converged = residuals <= tolerance
            if not bool(is_converged.all()):
                index = int(is_converged.long().argmin())
                raise ValueError(
                    f"sample {start + index} keeps a residual of {float(residuals[index]):.3g}, above {tolerance}"
                )
            torch.mul(scaled_solutions, scale, out=solutions[start : start + len(residuals)])
        return solutions

    def _solve_chunks(
        self, field: Tensor, load: Tensor, tolerance: float, is_verified: bool = True
    ) -> Iterator[tuple[int, Tensor, Tensor]]:
        """For each chunk of `field`, yield the index of its first row and the result of `solve_by_refinement`."""
        max_chunk_size = max(1, (2**16 if field.is_cpu else 2**24) // self._system.size)
        chunk_size = max(1, math.ceil(len(field) / max(1, round(len(field) / max_chunk_size))))
        low_solutions = self._solve_low_modes(field, load, tolerance)
        for start in range(0, len(field), chunk_size):
            chunk = field[start : start + chunk_size]
            guess = None
            if low_solutions is not None:
                guess = chunk.new_zeros(len(chunk), len(self.modes))
                guess[:, self._is_low_mode] = low_solutions[start : start + len(chunk)]
            yield start, *solve_by_refinement(self._system, chunk, load, guess, tolerance, MAX_ITERATIONS, is_verified)

    def _solve_low_modes(self, field: Tensor, load: Tensor, tolerance: float) -> Tensor | None:
        """Return the solutions of the scaled system on the low modes, or None where they would not save time.

        The iteration converges slowest on the low modes. From these solutions it needs about a third of the steps.
        """
        if (
            not field.is_cpu
            or self._system.size < _MIN_NESTED_SIZE
            or len(field) * self._system.size < _MIN_NESTED_VALUES
        ):
            return None
        if not 0 < int(self._is_low_mode.sum()) <= 0.6 * len(self.modes):
            return None
        high_load_fraction = float(load[~self._is_low_mode].norm() / load.norm())
        if not high_load_fraction < _MAX_HIGH_LOAD_FRACTION:
            return None
        low_tolerance = max(10 * tolerance, _GUESS_TOLERANCE * high_load_fraction)
        chunks = self._low_mode_solver._solve_chunks(field, load[self._is_low_mode], low_tolerance, is_verified=False)
        return torch.cat([solutions for _, solutions, _ in chunks])

    @cached_property
    def _low_mode_solver(self) -> "EllipticSolver":
        return call_untraced(EllipticSolver, self.field_modes, self.modes[self._is_low_mode], self._method)
