"""Finite volumes for -(a u')' + V u on an interval, with Robin or Dirichlet conditions and point masses in V.

Adjacent cell centres are coupled by a conductance, the reciprocal of the integral of 1/a between them. Each cell has
an absorption, the integral of V over it. The matrix is symmetric with no positive off-diagonal entry, so the maximum
principle holds on every grid. The error is O(h^2), or O(h^(2 - p)) with a singularity |x - x0|^-p.

The knots are the left endpoint, the cell centres and the right endpoint.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor

from .axes import Axis, create_indices, resolve_bounded_cutoff

if TYPE_CHECKING:
    from .operators import Interval

Array = NDArray[np.float64]


class FiniteVolumeAxis(Axis):
    """The eigenvectors of the finite-volume matrix, numbered from k = 0 and interpolated linearly between the knots."""

    def __init__(self, operator: "Interval", size: int, cutoff: int | None, like: Tensor) -> None:
        self.cutoff = resolve_bounded_cutoff(size, cutoff)
        mode_count = self.cutoff + 1
        knots, eigenvalues, table = (torch.tensor(array, device="cpu") for array in _diagonalise(operator, size))
        self._knots = knots.to(like.device)
        self._table = table[:, :mode_count].to(like.device)
        self.nodes = knots[1:-1]
        self.eigenvalues = eigenvalues[:mode_count]
        self.wavenumbers = create_indices(mode_count)
        self.mean_squares = torch.ones_like(self.wavenumbers)
        self._store_matrices(table[1:-1, :mode_count], like)

    def evaluate_functions(self, x: Tensor) -> Tensor:
        knots = self._knots.to(x)
        table = self._table.to(x)
        left = torch.bucketize(x.detach().contiguous(), knots[1:-1])
        fraction = (x - knots[left]) / (knots[left + 1] - knots[left])
        return torch.lerp(table[left], table[left + 1], fraction[..., None])


@lru_cache(maxsize=8)
def _diagonalise(operator: "Interval", size: int) -> tuple[Array, Array, Array]:
    """Return the knots, (size + 2,), the eigenvalues, (size,), and the eigenvectors at the knots, (size + 2, size).

    Each eigenvector has mean square 1 over the cell centres.
    """
    width = operator.length / size
    knots = np.concatenate([[0], (np.arange(size) + 0.5) * width, [operator.length]])
    conductances, absorptions = _compute_coefficients(operator, knots)
    # An endpoint has no volume, so it is eliminated: its value is a multiple of the value at the adjacent centre.
    endpoint_ratios = np.zeros(2)
    for end, adjacent, condition in ((0, 1, operator.left), (-1, -2, operator.right)):
        if condition == "dirichlet":
            absorptions[adjacent] += conductances[end]
        else:
            absorption = absorptions[end] + float(condition)
            endpoint_ratios[end] = conductances[end] / (conductances[end] + absorption)
            absorptions[adjacent] += absorption * endpoint_ratios[end]
    couplings = conductances[1:-1] / width
    potentials = absorptions[1:-1] / width
    diagonal = potentials + np.pad(couplings, (1, 0)) + np.pad(couplings, (0, 1))
    _, vectors = scipy.linalg.eigh_tridiagonal(diagonal, -couplings, lapack_driver="stev")
    # The Rayleigh quotient has a small relative error; the eigensolver's error is relative to the largest eigenvalue.
    eigenvalues = couplings @ np.diff(vectors, axis=0) ** 2 + potentials @ vectors**2
    eigenvalues[0] *= potentials.any()  # a fractional power would magnify the rounding error of a zero eigenvalue
    vectors *= np.sqrt(size)
    return knots, eigenvalues, np.vstack([endpoint_ratios[0] * vectors[0], vectors, endpoint_ratios[1] * vectors[-1]])


def _compute_coefficients(operator: "Interval", knots: Array) -> tuple[Array, Array]:
    """Return the conductance between adjacent knots, (len(knots) - 1,), and the absorption at each knot."""
    resistivity = [1 / value for value in operator.diffusion]
    knot_resistances = _integrate_step_function(resistivity, operator.length, knots)
    faces = np.linspace(0, operator.length, len(knots) - 1)
    mass = _integrate_step_function(operator.potential, operator.length, faces)
    for position, strength, exponent in operator.singularities:
        mass += strength * np.sign(faces - position) * np.abs(faces - position) ** (1 - exponent) / (1 - exponent)
    resistances = np.diff(knot_resistances)
    absorptions = np.pad(np.diff(mass), 1)
    # A segment between two knots that contains point masses is equivalent to one with an absorption at each knot.
    # For each such segment: the resistance from 0 to its last point mass, and the transfer matrix up to that point.
    transfers: dict[int, tuple[float, Array]] = {}
    for position, strength in sorted(operator.deltas):
        segment = int(np.searchsorted(knots, position)) - 1
        start, transfer = transfers.get(segment, (knot_resistances[segment], np.eye(2)))
        end = float(_integrate_step_function(resistivity, operator.length, np.array(position)))
        transfers[segment] = end, np.array([[1, 0], [strength, 1]]) @ np.array([[1, end - start], [0, 1]]) @ transfer
    for segment, (start, transfer) in transfers.items():
        transfer = np.array([[1, knot_resistances[segment + 1] - start], [0, 1]]) @ transfer
        resistances[segment] = transfer[0, 1]
        absorptions[segment : segment + 2] += (transfer.diagonal() - 1) / transfer[0, 1]
    return 1 / resistances, absorptions


def _integrate_step_function(values: Sequence[float], length: float, x: Array) -> Array:
    """Return the integral from 0 to `x` of the function that has `values` on equal pieces of [0, `length`]."""
    totals = np.pad(np.cumsum(values), (1, 0)) * (length / len(values))
    return np.asarray(np.interp(x, np.linspace(0, length, len(totals)), totals))
