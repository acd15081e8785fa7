"""The Sobolev ball U_0 of Section 3.2, and Gaussian processes conditioned on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..arguments import check_size_limit, validate_integer, validate_positive, validate_tensors
from .basis import Basis
from .operators import Operator

MAX_SMOOTHNESS = 16
MAX_SAMPLE_COUNT = 2**24
MAX_DRAWS_PER_SAMPLE = 1000

_MIN_BATCH_VALUES = 2**14


class SobolevBall:
    """The functions on a grid with an H^s norm of at most R_0, the largest radius that implies max abs(u) <= R.

    The squared norm is the sum of (1 + lambda)^s c^2, where c is the coefficient of an eigenfunction with mean square
    1, and lambda its eigenvalue for the second-order operator. If an eigenvalue is negative, all are shifted so that
    the smallest is 0. Every member satisfies the operator's boundary condition.

    Parameters:
        operator: defines the domain and the eigenfunctions.
        grid: the number of nodes on each axis.
        smoothness: s, in (d/2, 16].
        radius: R.

    Attributes:
        basis: the eigenfunctions.
        semi_axes: for each eigenfunction, the coefficient of its multiple with H^s norm 1, (*modes).
        sobolev_radius: R_0.

    Raises:
        ValueError: if `smoothness` or `radius` is out of range, or `grid` does not match `operator`.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import SobolevBall, Torus
        >>> ball = SobolevBall(Torus(), [16], smoothness=1, radius=1)
        >>> (x,) = ball.basis.nodes()
        >>> round(float(ball.compute_norm(torch.cos(x))), 6), round(ball.sobolev_radius, 2)
        (1.0, 0.59)
    """

    def __init__(self, operator: Operator, grid: Sequence[int], *, smoothness: float, radius: float) -> None:
        if not operator.dim / 2 < smoothness <= MAX_SMOOTHNESS:
            raise ValueError(
                f"smoothness must be above d/2 = {operator.dim / 2} and at most {MAX_SMOOTHNESS}, got {smoothness}"
            )
        basis = Basis(operator, grid)
        self.basis = basis
        self.smoothness = smoothness
        self.radius = validate_positive("radius", radius)
        self.eigenvalues = basis.base_eigenvalues - basis.base_eigenvalues.min().clamp(max=0)
        self.weights = (1 + self.eigenvalues) ** (smoothness / 2) * basis.mean_squares.sqrt()
        self.semi_axes = torch.where(self.weights > 0, 1 / self.weights, 0)
        # By Cauchy-Schwarz, the maximum of u(x)^2 over the unit ball is the sum of (semi-axis * eigenfunction(x))^2.
        max_squares = self.semi_axes.square()
        for axis in basis.axes:
            nodes = axis.nodes[: len(axis.create_impulses())]  # on a periodic axis, all nodes are equivalent
            max_squares = torch.tensordot(max_squares, axis.evaluate_functions(nodes).square(), ([0], [1]))
        self.sobolev_radius = radius / math.sqrt(float(max_squares.max()))

    def compute_coordinates(self, u: Tensor) -> Tensor:
        """Map `u`, (..., *grid), to float64 CPU vectors, (..., modes), whose Euclidean norm is the H^s norm."""
        validate_tensors(u=u)
        if tuple(u.shape[-len(self.basis.grid) :]) != self.basis.grid:
            raise ValueError(f"u.shape must end in the grid {self.basis.grid}, got {tuple(u.shape)}")
        return (self.basis.analyse(u.to(self.weights)) * self.weights).flatten(-self.weights.ndim)

    def compute_norm(self, u: Tensor) -> Tensor:
        """Return the H^s norm of `u`, (*batch, *grid), as (*batch)."""
        return self.compute_coordinates(u).square().sum(-1).sqrt()

    def compute_values(self, coordinates: Tensor) -> Tensor:
        """Map `coordinates`, (..., modes), to values, (..., *grid). This inverts `compute_coordinates`."""
        return self.basis.synthesise(torch.unflatten(coordinates, -1, self.semi_axes.shape) * self.semi_axes)


@dataclass(frozen=True)
class GaussianProcess:
    """The centred Gaussian process of Remark 3.3, with an independent coefficient for each eigenfunction.

    Attributes:
        length: the correlation length l.
        nu: the Matern smoothness, for the variances (2 nu / l^2 + lambda)^-(nu + d/2). None selects the limit of
            large nu, the squared-exponential kernel with the variances exp(-l^2 lambda / 2).
        fill: the root mean square of the H^s norm before conditioning, divided by R_0.

    Raises:
        ValueError: if an attribute is not positive.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import GaussianProcess, SobolevBall, Torus
        >>> ball = SobolevBall(Torus(), [16], smoothness=1, radius=0.5)
        >>> u0 = GaussianProcess(length=1, nu=None).sample(ball, 3, torch.Generator().manual_seed(0))
        >>> u0.shape, bool(u0.abs().max() <= 0.5)
        (torch.Size([3, 16]), True)
    """

    length: float = 1.0
    nu: float | None = 2.5
    fill: float = 1.0

    def __post_init__(self) -> None:
        validate_positive("length", self.length)
        validate_positive("fill", self.fill)
        if self.nu is not None:
            validate_positive("nu", self.nu)

    def sample(self, ball: SobolevBall, count: int, generator: torch.Generator) -> Tensor:
        """Return `count` draws conditioned on `ball` by rejection sampling, as (count, *grid) in float64 on the CPU.

        Raises:
            ValueError: if nu <= ball.smoothness, or fewer than 1 in 1000 draws lie in the ball.
        """
        count = validate_integer("count", count, 1, MAX_SAMPLE_COUNT)
        check_size_limit("count x modes", count * ball.semi_axes.numel())
        deviations = self._compute_deviations(ball)
        batch_shape = max(count, _MIN_BATCH_VALUES // len(deviations) + 1), len(deviations)
        accepted_batches = []
        accepted_count = draw_count = 0
        while accepted_count < count:
            if draw_count > MAX_DRAWS_PER_SAMPLE * (accepted_count + 10):
                raise ValueError(
                    f"only {accepted_count} of {draw_count} draws lie in the ball; reduce fill from {self.fill}"
                )
            draws = deviations * torch.randn(batch_shape, generator=generator, dtype=torch.float64, device="cpu")
            accepted_batches.append(draws[draws.norm(dim=1) <= ball.sobolev_radius])
            accepted_count += len(accepted_batches[-1])
            draw_count += len(draws)
        return ball.compute_values(torch.cat(accepted_batches)[:count])

    def _compute_deviations(self, ball: SobolevBall) -> Tensor:
        """Return the standard deviation of each coordinate of `ball`, (modes,)."""
        decay = self.length**2 * ball.eigenvalues / 2
        if self.nu is not None:
            if self.nu <= ball.smoothness:
                raise ValueError(
                    f"nu must exceed the smoothness s = {ball.smoothness} for Matern paths to lie in H^s, got {self.nu}"
                )
            decay = (self.nu + len(ball.basis.grid) / 2) * torch.log1p(decay / self.nu)
        log_variances = torch.where(ball.semi_axes > 0, ball.smoothness * ball.eigenvalues.log1p() - decay, -math.inf)
        return self.fill * ball.sobolev_radius * log_variances.flatten().softmax(0).sqrt()
