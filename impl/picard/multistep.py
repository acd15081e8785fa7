"""Exponential Adams steps, which evaluate F once per step where a Runge-Kutta step evaluates it four times.

The method is a predictor-corrector. Its history is the forcing at equally spaced times, the latest first. States and
forcings have shape (..., *modes).
"""

import math

import numpy as np
import torch
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import NDArray
from torch import Tensor

from ..caching import cache_tensors
from .duhamel import compute_phi_functions

HISTORY_LENGTH = 6
"""The number of earlier values of F that a step extrapolates."""

_MAX_DIFFERENCE_RATIO = 1 / 8
"""The limit on the fifth difference over the third. At this ratio a step is about as accurate as Krogstad's."""


def compute_adams_weights(z: Tensor, step: float) -> list[Tensor]:
    """Return the weights of the predictor and of the corrector, each (terms, rates), for z = `step` * rates.

    The terms are the state and the history. For the corrector, the history begins with the predicted forcing.
    """
    # The integral of s^p against the semigroup is p! phi_(p+1), where s is the fraction of the step.
    phis = compute_phi_functions(z, HISTORY_LENGTH + 1)
    moments = step * torch.stack([math.factorial(power) * phi for power, phi in enumerate(phis)])
    decay = torch.exp(-z)[None]
    polynomials = (_compute_lagrange_polynomials(np.arange(latest, -HISTORY_LENGTH, -1)) for latest in (0, 1))
    return [torch.cat([decay, z.new_tensor(table) @ moments[: len(table)]]) for table in polynomials]


def _compute_lagrange_polynomials(nodes: NDArray[np.intp]) -> list[list[float]]:
    """Return the coefficients, by ascending power, of each polynomial that is 1 at one node and 0 at the others."""
    other_nodes = (nodes[nodes != node] for node in nodes)
    return [list(polyfromroots(roots) / np.prod(node - roots)) for node, roots in zip(nodes, other_nodes, strict=True)]


def is_smooth(excesses: Tensor) -> bool:
    """Return whether the backward differences of the history decay quickly with their order in every sample.

    They do not after non-smooth initial data or a kink of F, or once the Adams steps, which are far less stable than
    Krogstad's, begin to oscillate. `excesses` compares the norms of the rows of `get_difference_matrix`.
    """
    return excesses.max().item() < 0


@cache_tensors(max_size=4)
def get_difference_matrix(device: torch.device) -> Tensor:
    """Return the factors of the history in its fifth backward difference, and in the limit on that difference."""
    rows = [
        [scale * (-1) ** index * math.comb(order, index) for index in range(HISTORY_LENGTH)]
        for order, scale in ((5, 1), (3, _MAX_DIFFERENCE_RATIO))
    ]
    return torch.tensor(rows, dtype=torch.float64, device=device)
