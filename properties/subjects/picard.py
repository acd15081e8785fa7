"""The Picard FNO as a subject.

F has the attributes `bound` (M) and `lipschitz` (L). Points are fractions of the domain's side lengths.
"""

import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fnocheck.reference.picard.nonlinearities import Formula, Nonlinearity, PiecewiseLinear
from fnocheck.reference.picard.operators import BoxLaplacian, TorusLaplacian

from ..engine.measurements import Array, sup
from .base import TorchSubject, to_array
from .formulas import create_torch_reaction
from .input_writes import detect_input_writes, register_input


@detect_input_writes
class PicardSubject(TorchSubject):
    time_order = 2
    etd2 = True

    def picard(self, u0: Array, F: Nonlinearity, T: float, steps: int, cutoff: int, depth: int) -> Array:
        """Return the iterate of Definition F.1, of shape (steps + 1, *grid)."""
        return to_array(self._create_picard_model(u0.ndim, sup(u0), F, T, steps, cutoff, depth)(self._to_tensor(u0)))

    @torch.no_grad()
    def picard_batch(self, u0: Array, F: Nonlinearity, T: float, steps: int, cutoff: int, depth: int) -> Array:
        """Return `picard` of each u0[i], from one call without gradients."""
        model = self._create_picard_model(u0.ndim - 1, sup(u0), F, T, steps, cutoff, depth)
        return to_array(model(self._to_tensor(u0)))

    def query_picard(self, u0: Array, x: Array, t: Array, *arguments: Any) -> Array:
        """Return the values for each u0[i] at the points x[i] and the times t[i]. `arguments` are those of `picard`."""
        model = self._create_picard_model(u0.ndim - 1, sup(u0), *arguments)
        return to_array(model.query(self._to_tensor(u0), *self._convert_queries(model.operator, x, t)))

    def apply_picard_map(self, u0: Array, v: Array, F: Nonlinearity, T: float, cutoff: int) -> Array:
        """Return the Picard map (38) of `v`, (steps + 1, *grid), with F(v) linear between the time nodes."""
        model = self._create_picard_model(u0.ndim, sup(u0), F, T, len(v) - 1, cutoff, 1)
        return to_array(model.picard_map(self._to_tensor(u0), self._to_tensor(v)))

    def run_picard_rollout(
        self, u0: Array, F: Nonlinearity, T: float, steps: int, cutoff: int, depth: int, blocks: int, radius: float
    ) -> Array:
        """Return the rollout of Section 6 with states clipped to `radius`, of shape (blocks, steps + 1, *grid)."""
        model = self._create_picard_model(u0.ndim, radius, F, T, steps, cutoff, depth)
        with warnings.catch_warnings(action="ignore", category=self.library.ClippingWarning):
            return to_array(model.rollout(self._to_tensor(u0), blocks))

    def run_default_rollout(self, u0: Array, T: float, cutoff: int, blocks: int) -> Array:
        """Return the last state of a rollout on the torus, for |u0| <= 1, with rho = 0 and the default options."""
        regime = self.library.Regime(radius=1, bound=8, lipschitz=2.0**-10, horizon=T)
        model: Any = self.library.PicardFNO(self.library.Torus(u0.ndim), regime, cutoff=cutoff, depth=2, steps=1)
        return to_array(self._move_module(model).rollout(self._to_tensor(u0), blocks)[-1, -1])

    def compute_picard_gradients(
        self, u0: Array, F: Nonlinearity, T: float, steps: int, cutoff: int, depth: int, cotangent: Array
    ) -> dict[str, Array]:
        """Return the gradient of sum(cotangent * picard(...)) in "u0" and, for a ReLU network, in its "slopes".

        At a slope of +-L the model's parameters have zero gradient, so its L is 4/3 of the Lipschitz constant of F.
        """
        lipschitz = float(F.lipschitz) * 4 / 3
        model = self._create_picard_model(u0.ndim, sup(u0), F, T, steps, cutoff, depth, lipschitz=lipschitz)
        inputs = {"u0": self._to_tensor(u0).requires_grad_()}
        if isinstance(F, PiecewiseLinear):
            inputs["slopes"] = model.nonlinearity.angles
        output = model(inputs["u0"])
        tensors = torch.autograd.grad(output, list(inputs.values()), self._to_tensor(cotangent), materialize_grads=True)
        gradients = dict(zip(inputs, map(to_array, tensors), strict=True))
        if isinstance(F, PiecewiseLinear):  # divide by the derivative of slope = L sin(angle)
            gradients["slopes"] = gradients["slopes"] / [(lipschitz**2 - slope**2) ** 0.5 for slope in F.slopes]
        return gradients

    def measure_picard_cost(self, u0: Array, *arguments: Any) -> tuple[int, int]:
        """Return the number of trainable parameters, and the number of values computed in one forward pass."""
        model = self._create_picard_model(u0.ndim, sup(u0), *arguments)
        data = self._to_tensor(u0)
        model(data)  # fills the caches, whose cost is not counted
        with _ValueCounter() as counter:
            model(data)
        return sum(parameter.numel() for parameter in model.parameters()), counter.value_count

    def get_picard_rejection(
        self, radius: float, bound: float, lipschitz: float, T: float, cutoff: int, grid: tuple[int, ...]
    ) -> str | None:
        """Return the message with which the model rejects these parameters, or None if it runs."""
        try:
            regime = self.library.Regime(radius=radius, bound=bound, lipschitz=lipschitz, horizon=T)
            model = self.library.PicardFNO(
                self._create_operator(len(grid)), regime, **self._get_picard_options(1, cutoff, 1)
            )
            self._move_module(model)(self._to_tensor(np.zeros(grid)))
        except ValueError as error:
            return str(error)
        return None

    def compute_semigroup_norm(self, grid: tuple[int, ...], T: float, cutoff: int) -> float:
        """Return the library's C_S."""
        return float(self.library.semigroup_norm(self._create_operator(len(grid)), grid, T, cutoff, self.linear.taper))

    def compute_lowest_eigenvalue(self, point_count: int) -> float:
        """Return the lowest eigenvalue of the operator on `point_count` points."""
        return float(self.library.Basis(self._create_operator(1), (point_count,), cutoff=0).eigenvalues.min())

    def compute_lipschitz_constant(self, name: str, parameters: Sequence[Fraction], bound: float) -> float:
        """Return the Lipschitz constant on [-bound, bound] of the nonlinearity `name` of Appendix B."""
        return float(self.library.lipschitz_constant(self._create_named_reaction(name, parameters), bound))

    def evaluate_reaction(self, name: str, parameters: Sequence[Fraction], u: Array) -> Array:
        """Return F(u) for a nonlinearity of Appendix B."""
        return to_array(self._create_named_reaction(name, parameters)(self._to_tensor(u)))

    @torch.inference_mode()  # the search must enable autograd itself
    def compute_varying_lipschitz_constant(self, F: Formula, region: Sequence[tuple[float, float]]) -> float:
        """Return the Lipschitz constant in u of F over `region`: the ranges of t and x, or empty for an F(u)."""
        reaction = self._convert_reaction(F, max(1, len(region) - 1))
        return float(self.library.lipschitz_constant(reaction, float(F.bound), region))

    def evaluate_trainable_relu(self, parameters: Array, bound: float, lipschitz: float, u: Array) -> Array:
        """Return rho(u) after `parameters` have been copied into the trainable parameters, without validation."""
        rho = self._move_module(self.library.LipschitzReLU(bound, lipschitz, len(parameters)))
        with torch.no_grad():
            rho.angles.copy_(self._to_tensor(parameters))
        return to_array(rho(self._to_tensor(u)))

    def differentiate_relu(self, F: PiecewiseLinear, u: Array, cotangent: Array) -> tuple[Array, Array, Array]:
        """Return F(u) and the gradients of sum(cotangent * F(u)) in u and in the slopes, with L = 2 Lip F."""
        rho = self._create_relu(F, 2 * float(F.lipschitz))
        inputs = self._to_tensor(u).requires_grad_()
        values = rho(inputs)
        input_gradient, angle_gradient = torch.autograd.grad(values, [inputs, rho.angles], self._to_tensor(cotangent))
        return to_array(values), to_array(input_gradient), to_array(angle_gradient / (rho.lipschitz * rho.angles.cos()))

    def evaluate_relu_unconverted(self, F: PiecewiseLinear, u: Array) -> Array:
        """Return F(u) for an input that keeps its own dtype, which may be an integer type."""
        rho = self._create_relu(F, float(F.lipschitz))
        return to_array(rho(register_input(torch.tensor(u, device=self.device))))

    def compute_interpolant_slopes(self, F: Nonlinearity, pieces: int) -> Array:
        """Return the slopes of the network rho_F that interpolates F on `pieces` cells."""
        rho = self._move_module(self.library.LipschitzReLU(float(F.bound), float(F.lipschitz), pieces))
        rho.interpolate(self._convert_reaction(F, 1))
        return to_array(rho.slopes)

    def _create_picard_model(
        self,
        dim: int,
        radius: float,
        F: Nonlinearity,
        T: float,
        steps: int,
        cutoff: int,
        depth: int,
        lipschitz: float | None = None,
    ) -> Any:
        """Return a `PicardFNO`. An R or L of 0, which the model rejects, is replaced by 2^-60."""
        bound = float(F.bound)
        lipschitz = lipschitz or float(F.lipschitz) or 2.0**-60
        regime = self.library.Regime(radius=radius or 2.0**-60, bound=bound, lipschitz=lipschitz, horizon=T)
        rho = self._create_relu(F, lipschitz) if isinstance(F, PiecewiseLinear) else self._convert_reaction(F, dim)
        return self.library.PicardFNO(
            self._create_operator(dim), regime, nonlinearity=rho, **self._get_picard_options(steps, cutoff, depth)
        )

    def _create_relu(self, F: PiecewiseLinear, lipschitz: float) -> Any:
        rho = self._move_module(self.library.LipschitzReLU(float(F.bound), lipschitz, len(F.slopes)))
        rho.set_slopes([float(slope) for slope in F.slopes])
        return rho

    def _get_picard_options(self, steps: int, cutoff: int, depth: int) -> dict[str, Any]:
        return {"steps": steps, "cutoff": cutoff, "depth": depth, "taper": self.linear.taper, "method": self.method}

    def _convert_reaction(self, F: Nonlinearity, dim: int) -> Any:
        return create_torch_reaction(F.expr, dim, self.library) if isinstance(F, Formula) else F

    def _create_named_reaction(self, name: str, parameters: Sequence[Fraction]) -> Any:
        numbers = [float(parameter) for parameter in parameters]
        if name in ("power", "polynomial"):
            return self.library.power(*numbers) if name == "power" else self.library.polynomial(numbers)
        return getattr(self.library, name, None) or getattr(torch, name)

    def _create_operator(self, dim: int) -> Any:
        operator = self.linear.operator
        order = float(self.linear.order)
        diffusion = float(self.scaling.diffusion)
        if isinstance(operator, TorusLaplacian):
            return self.library.Torus(dim, order, lengths=self.scaling.torus_lengths, diffusion=diffusion)
        if isinstance(operator, BoxLaplacian):
            boundary = "dirichlet" if operator.dirichlet else "neumann"
            return self.library.Rectangle(operator.lengths, boundary, order, diffusion=diffusion)
        left, right = ("dirichlet" if end is None else float(end) for end in operator.ends)
        terms = {name: getattr(operator, name) for name in ("diffusion", "potential", "singularities", "deltas")}
        return self.library.Interval(length=float(operator.length), left=left, right=right, order=order, **terms)

    @staticmethod
    def _convert_points(operator: Any, fractions: Array) -> Tensor:
        return register_input(torch.tensor(np.asarray(fractions, dtype=float) * operator.lengths))

    def _convert_queries(self, operator: Any, fractions: Array, times: Array) -> tuple[Tensor, Tensor]:
        """Return the points in the coordinates of the domain of `operator`, and the times, as float64 tensors."""
        return self._convert_points(operator, fractions), register_input(torch.tensor(times))


class _ValueCounter(TorchFunctionMode):
    """Counts the entries of all tensors that torch functions return."""

    value_count = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.value_count += result.numel() if isinstance(result, Tensor) else 0
        return result
