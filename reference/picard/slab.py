"""The Duhamel integral over one time slab, to high order.

The forcing is interpolated at Gauss-Legendre nodes, and the polynomial is integrated exactly against the decay of each
mode. The linear part therefore has no error, and a stiff mode needs no small step.
"""

import math

import numpy as np
from flint import arb, arb_mat

from ..balls import Balls, compute_max_abs, extract_midpoints, to_ball_matrix, use_precision
from .fourier_series import FourierSpace


class SlabRule:
    """A collocation rule with `node_count` nodes on slabs of length `horizon` / 2^level."""

    def __init__(self, node_count: int, horizon: arb, bits: int) -> None:
        self.node_count = node_count
        self.horizon = horizon
        self.bits = bits
        self._weights: dict[tuple[int, int], arb_mat] = {}
        roots = [arb.legendre_p_root(node_count, k, weight=True) for k in reversed(range(node_count))]
        self.times = np.array([*(((root + 1) / 2).mid() for root, _ in roots), arb(1)], dtype=object)
        self.highest_legendre_rows = arb_mat(
            [[root.legendre_p(n) * weight * n for root, weight in roots] for n in (node_count - 2, node_count - 1)]
        )
        # The monomial basis loses about 2.6 bits per node, and so does its inverse.
        with use_precision(bits + 8 * node_count):
            vandermonde = to_ball_matrix(np.vander(self.times[:-1], increasing=True)).mid()
            # In ball arithmetic the radii would grow, and flint would then truncate the midpoints.
            self.to_monomials = vandermonde.solve(vandermonde**0, algorithm="approx").mid()

    def get_length(self, level: int) -> arb:
        return self.horizon / (1 << level)

    def estimate_interpolation_error(self, forcing: Balls) -> arb:
        """Return the magnitude of the two highest Legendre coefficients in time of `forcing`, (nodes, *modes)."""
        return compute_max_abs(
            extract_midpoints(self.highest_legendre_rows * to_ball_matrix(forcing.reshape(self.node_count, -1)))
        )

    def advance(self, space: FourierSpace, level: int, start: Balls, forcing: Balls) -> Balls:
        """Return the coefficients at the nodes and at the end of the slab, (nodes + 1, *modes).

        `start` has those at its start, (1, *modes), and `forcing` those of the forcing at the nodes, (nodes, *modes).
        """
        sources = np.concatenate([space.resize_series(forcing), space.resize_series(start)]).reshape(
            self.node_count + 1, -1
        )
        result = np.empty_like(sources)
        for eigenvalue, indices in space.shells.items():
            if (eigenvalue, level) not in self._weights:
                self._weights[eigenvalue, level] = self._compute_weights(eigenvalue, level)
            result[:, indices] = extract_midpoints(
                self._weights[eigenvalue, level] * to_ball_matrix(sources[:, indices])
            )
        return result.reshape(-1, *space.shape)

    def _compute_weights(self, eigenvalue: int, level: int) -> arb_mat:
        """Return the matrix whose row i has the integrals of exp(-z (s_i - s)) against each Lagrange polynomial.

        The last column is exp(-z s_i), where z is `eigenvalue` times the length of the slab.
        """
        length = self.get_length(level).mid()
        z = (eigenvalue * length).mid()
        # Each step of the recurrence below multiplies an error by power / z.
        lost_bits = max(0, math.ceil(float((self.node_count / z).log()) / math.log(2))) if eigenvalue else 0
        with use_precision(self.bits + self.node_count * (4 + lost_bits)):
            decays = np.array([(-z * time).exp() for time in self.times], dtype=object)
            powers = np.vander(self.times, self.node_count + 1, increasing=True).T
            if eigenvalue:
                moments = [(1 - decays) / z]
                for power in range(1, self.node_count):
                    moments.append((powers[power] - moments[-1] * power) / z)
            else:
                moments = [powers[power] / power for power in range(1, self.node_count + 1)]
            integrals = extract_midpoints(to_ball_matrix(np.stack(moments, axis=1)).mid() * self.to_monomials)
        return to_ball_matrix(np.column_stack([integrals * length, decays])).mid()
