"""The time integral of the Picard map, mode by mode.

The forcing g is interpolated linearly between time nodes and integrated exactly against the semigroup (ETD2):

    c[i+1] = exp(-z) c[i] + h ((phi1 - phi2) g[i] + phi2 g[i+1]),    z = h lambda.

Linear interpolation has no negative weight, so the discrete K_N has the norm C_S T of eq. (40) and the map retains its
contraction constant. Rules of higher order do not have this property.
"""

import math

import torch
from torch import Tensor

from ..kernels.method import Method

_MAX_MATRIX_MULTIPLICATIONS = 2**16
"""Up to this count, one matrix product per mode is faster than the many small operations of the scan."""


def compute_phi_functions(z: Tensor, count: int) -> list[Tensor]:
    """Return phi_1(z), ..., phi_count(z), where phi_0 = exp(-z) and phi_(j+1) = (1 / j! - phi_j) / z.

    The recurrence cancels near 0, even with expm1. For |z| < 1 it runs backwards from the Taylor series of phi_count,
    which is truncated at 1/19! < 2^-56.
    """
    is_small = z.abs() < 1
    negated_z = torch.where(is_small, -z, 0)
    large_z = torch.where(is_small, 1, z)
    series = [torch.zeros_like(z)]
    for order in reversed(range(1, 19 + count)):
        series = [(negated_z * series[0]).add_(1 / math.factorial(order)), *series[: count - 1]]
    formulas = [torch.exp(-large_z)]
    for order in range(count):
        formulas.append((1 / math.factorial(order) - formulas[-1]) / large_z)
    return [torch.where(is_small, series[index], formulas[index + 1]) for index in range(count)]


class Duhamel:
    """Maps the coefficients of u0 and g to those of S_N(t) u0 + K_N[g](t) at the times i * horizon / steps.

    `eigenvalues` and `mask` are float64, (*modes). The weights are computed in float64, and then cast to the dtype and
    device of `like`.
    """

    def __init__(
        self, eigenvalues: Tensor, mask: Tensor, horizon: float, steps: int, method: Method, like: Tensor
    ) -> None:
        step = horizon / steps
        z = step * eigenvalues
        phi1, phi2 = compute_phi_functions(z, 2)
        self.steps = steps
        self.mask = mask
        self.start_weights = step * mask * (phi1 - phi2)
        self.end_weights = step * mask * phi2
        self.decays = {2**level: torch.exp(-z * 2**level) for level in range(steps.bit_length())}
        self.matrix: Tensor | None = None
        if method != "fft" and (steps + 1) ** 2 * z.numel() <= _MAX_MATRIX_MULTIPLICATIONS:  # tabulate the scan
            impulses = torch.eye(steps + 1).to(z).view(steps + 1, -1, *[1] * z.ndim)
            self.semigroup = self(torch.ones_like(z)[None], None).to(like)
            self.matrix = self(z.new_zeros(steps + 1, *z.shape), impulses)[None].to(like)
        self.mask = self.mask.to(like)
        self.start_weights = self.start_weights.to(like)
        self.end_weights = self.end_weights.to(like)
        self.decays = {span: decay.to(like) for span, decay in self.decays.items()}

    def __call__(self, initial: Tensor, forcing: Tensor | None) -> Tensor:
        """`initial` is (batch, *modes); `forcing` (None for 0) and the result are (batch, steps + 1, *modes)."""
        sample_count = 1 if torch.compiler.is_compiling() else initial.shape[0]  # a graph serves every batch size
        if self.matrix is not None and sample_count * self.matrix.numel() <= _MAX_MATRIX_MULTIPLICATIONS:
            homogeneous = self.semigroup * initial.unsqueeze(1)
            return homogeneous if forcing is None else (self.matrix * forcing.unsqueeze(2)).sum(1).add_(homogeneous)
        start = (self.mask * initial).unsqueeze(1)
        if forcing is None:
            increments = start.new_zeros(start.shape[0], self.steps, *start.shape[2:])
        else:
            increments = torch.addcmul(self.start_weights * forcing[:, :-1], self.end_weights, forcing[:, 1:])
        return self._solve_recurrence(torch.cat([start, increments], dim=1))

    def _solve_recurrence(self, terms: Tensor) -> Tensor:
        """Solve c[i] = exp(-z) c[i-1] + terms[i] in place along axis 1, by a Brent-Kung scan.

        The scan does O(steps) work in O(log steps) operations. Each value is rounded O(log steps) times, so a finer
        time grid does not lose accuracy in float32, as it does with the sequential recurrence.
        """
        up_sweep = [(span, span - 1) for span in self.decays]
        down_sweep = [(span, 2 * span - 1) for span in reversed(self.decays)]
        for span, first in up_sweep + down_sweep:
            if first + span <= self.steps:
                source = terms[:, first : -span : 2 * span]
                terms[:, first + span :: 2 * span].addcmul_(self.decays[span], source)
        return terms
