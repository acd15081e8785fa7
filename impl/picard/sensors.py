"""Finite observations (Section 4.2): sensors, the reconstruction into U_0, and the model on that reconstruction."""

import torch
from torch import Tensor, nn

from ..arguments import validate_integer, validate_tensors
from .axes import create_indices
from .model import PicardFNO
from .operators import Operator, Torus
from .sobolev import SobolevBall

MAX_SENSORS = 2**12
MAX_TABLE_ENTRIES = 2**26


def regular_sensors(operator: Operator, per_axis: int) -> Tensor:
    """Create a tensor-product grid of sensor positions.

    Parameters:
        operator: defines the domain. The grid starts at 0 on a torus, and otherwise has the centres of equal cells.
        per_axis: the number of positions on each axis.

    Returns:
        The positions, (per_axis^d, d), in float64.

    Raises:
        ValueError: for more than 4096 sensors.

    Examples:
        >>> from fnocheck.impl import Rectangle, regular_sensors
        >>> regular_sensors(Rectangle((1,)), 2).tolist()
        [[0.25], [0.75]]
    """
    per_axis = validate_integer("per_axis", per_axis, 1, MAX_SENSORS)
    validate_integer("the number of sensors", per_axis**operator.dim, 1, MAX_SENSORS)
    fractions = (create_indices(per_axis) + (0 if isinstance(operator, Torus) else 0.5)) / per_axis
    return torch.cartesian_prod(*(fractions * length for length in operator.lengths)).view(-1, operator.dim)


def scattered_points(operator: Operator, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Draw independent uniform points of the domain, for use as sensor positions or query points.

    Parameters:
        operator: defines the domain.
        shape: the batch shape of the points.
        generator: a CPU generator.

    Returns:
        The points, (*shape, d), in float64.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Torus, scattered_points
        >>> scattered_points(Torus(2), (5,), torch.Generator().manual_seed(0)).shape
        torch.Size([5, 2])
    """
    fractions = torch.rand(*shape, operator.dim, generator=generator, dtype=torch.float64, device="cpu")
    return fractions * fractions.new_tensor(operator.lengths)


class Sensors:
    """The observation map P_m of eq. (7), and a reconstruction E from any readings into a Sobolev ball.

    E returns the interpolant of minimal H^s norm, which minimises the worst-case error at every point. If that
    interpolant lies outside the ball, as it can for noisy readings, it is scaled onto the ball's boundary.

    Parameters:
        ball: the set U_0 of initial data.
        points: the sensor positions, (m, d), with m <= 4096.

    Raises:
        ValueError: if `points` has another shape or lies outside the domain.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Sensors, SobolevBall, Torus, regular_sensors
        >>> ball = SobolevBall(Torus(), [9], smoothness=1, radius=1)
        >>> sensors = Sensors(ball, regular_sensors(Torus(), 9))
        >>> u0 = ball.basis.nodes()[0].cos() / 4
        >>> torch.allclose(sensors.reconstruct(sensors.observe(u0)), u0)
        True
    """

    def __init__(self, ball: SobolevBall, points: Tensor) -> None:
        validate_tensors(points=points)
        if points.ndim != 2:
            raise ValueError(f"points must have shape (m, d), got {tuple(points.shape)}")
        sensor_count = validate_integer("the number of sensors", len(points), 1, MAX_SENSORS)
        validate_integer("sensors x modes", sensor_count * ball.semi_axes.numel(), 1, MAX_TABLE_ENTRIES)
        self.ball = ball
        self.points = points
        self._observation_matrix = (ball.basis.evaluate_functions(points) * ball.semi_axes).flatten(1)
        self._pseudoinverse: Tensor = torch.linalg.pinv(self._observation_matrix)

    def observe(self, u0: Tensor) -> Tensor:
        """Map `u0`, (..., *grid), to readings, (..., m)."""
        return (self.ball.compute_coordinates(u0) @ self._observation_matrix.T).to(u0)

    def reconstruct(self, readings: Tensor) -> Tensor:
        """Map finite real `readings`, (..., m), to members of the ball, (..., *grid)."""
        validate_tensors(readings=readings)
        if readings.shape[-1:] != (len(self.points),):
            raise ValueError(f"readings must have shape (..., {len(self.points)}), got {tuple(readings.shape)}")
        if not readings.is_floating_point():
            raise ValueError(f"readings must have a real floating-point dtype, got {readings.dtype}")
        if not bool(readings.isfinite().all()):
            raise ValueError(f"readings must be finite, got {readings[~readings.isfinite()][0].item()}")
        coordinates = readings.to(self._pseudoinverse) @ self._pseudoinverse.T
        scale = (coordinates.norm(dim=-1, keepdim=True) / self.ball.sobolev_radius).clamp(min=1)
        return self.ball.compute_values(coordinates / scale).clamp(-self.ball.radius, self.ball.radius).to(readings)


class ObservedFNO(nn.Module):
    """The paper's b_(omega, E, l): a `PicardFNO` applied to the reconstruction of u0 from sensor readings.

    Parameters:
        model: the Picard FNO.
        sensors: their ball must have the model's operator, and a radius of at most the model's R.

    Raises:
        ValueError: if the sensors' ball does not match the model.

    Examples:
        >>> import torch
        >>> from fnocheck import impl
        >>> regime = impl.Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)
        >>> model = impl.PicardFNO(impl.Torus(), regime, cutoff=3, depth=2, steps=2)
        >>> ball = impl.SobolevBall(impl.Torus(), [16], smoothness=1, radius=0.5)
        >>> sensors = impl.Sensors(ball, impl.regular_sensors(impl.Torus(), 4))
        >>> impl.ObservedFNO(model, sensors)(torch.zeros(5, 4)).shape
        torch.Size([5, 3, 16])
    """

    def __init__(self, model: PicardFNO, sensors: Sensors) -> None:
        super().__init__()
        ball = sensors.ball
        if ball.basis.operator != model.operator:
            raise ValueError(
                f"sensors.ball.basis.operator must equal model.operator ({model.operator}), got {ball.basis.operator}"
            )
        if ball.radius > model.regime.radius:
            raise ValueError(
                f"sensors.ball.radius must be <= model.regime.radius ({model.regime.radius}), got {ball.radius}"
            )
        self.model = model
        self.sensors = sensors
        self.regime = model.regime

    def forward(self, readings: Tensor) -> Tensor:
        """Map `readings`, (*batch, m), to the prediction, (*batch, steps + 1, *grid)."""
        return self.model.forward(self.sensors.reconstruct(readings))

    def query(self, readings: Tensor, x: Tensor, t: Tensor) -> Tensor:
        """Return `PicardFNO.query` for the reconstruction of `readings`, (*batch, m)."""
        return self.model.query(self.sensors.reconstruct(readings), x, t)
