"""The argument validation and the defaults of the Picard FNO, its solver, its data and the trainer, as a subject."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import FrozenInstanceError, dataclass
from operator import attrgetter
from types import ModuleType
from typing import Any, NoReturn
from unittest.mock import patch

import torch
from torch import Tensor

from .base import TorchSubject


class ArgumentSubject(TorchSubject):
    """Validation does not depend on the device, so these calls run on the CPU."""

    def get_defaults(self, path: str) -> dict[str, Any]:
        """Return the default of each parameter of the callable at `path` below `impl`."""
        parameters = inspect.signature(attrgetter(path)(self.library)).parameters
        return {name: parameter.default for name, parameter in parameters.items()}

    def get_rejection(self, call: str, arguments: Mapping[str, Any]) -> str | None:
        """Return the message with which `call` rejects `arguments`, or None if it accepts them.

        `call` is a method of `_Calls` or a path below `impl`. An argument whose name has a dot is the path of a module
        constant, which is overridden during the call.
        """
        function = getattr(_Calls(self.library), call, None) or attrgetter(call)(self.library)
        with ExitStack() as stack:
            for path in (name for name in arguments if "." in name):
                module, _, constant = path.rpartition(".")
                stack.enter_context(patch.object(attrgetter(module)(self.library), constant, arguments[path]))
            try:
                function(**{name: value for name, value in arguments.items() if "." not in name})
            except _ComputationStarted:
                pass
            except Exception as error:
                if not _is_rejection(error):
                    raise
                return str(error)
        return None


def _is_rejection(error: Exception) -> bool:
    """Return whether validation raised `error` on purpose. A TypeError must start with the name of a parameter."""
    if type(error) is TypeError:
        return re.match(r"[\w ]+? must be a", str(error)) is not None
    return type(error) in (ValueError, ArithmeticError, FrozenInstanceError)


class _ComputationStarted(Exception):
    """Interrupts a call that has passed its validation and would take too long to finish."""


def _interrupt_call(*arguments: object) -> NoReturn:
    raise _ComputationStarted


def _create_tensor(shape: Sequence[int], value: float = 0.25, dtype: str = "float64") -> Tensor:
    """Return a tensor whose last entry is `value`, and whose other entries are 1/4."""
    tensor = torch.full(tuple(shape), 0.25, dtype=getattr(torch, dtype))
    tensor.view(-1)[-1:] = value
    return tensor


_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda u: u,
    "square": torch.square,
    "stiff": lambda u: -(u**3),
    "sum": torch.sum,
    "pole": lambda u: u / (1 - u),
    "root": lambda u: u.sign() * u.abs().sqrt(),
    "step": lambda u: u + (u > 0.3) / 1024,
    "kink": lambda u: (u - 0.3).relu(),
    "interrupt": _interrupt_call,
}


@dataclass(frozen=True)
class _Calls:
    """Small valid calls, in which each keyword replaces one argument. R = 1/2, M = 3, L = 2 and T = 1/4."""

    library: ModuleType

    def create_operator(self, kind: str = "Torus", **fields: Any) -> Any:
        return getattr(self.library, kind)(**fields)

    def assign_field(self, kind: str, name: str, fields: Mapping[str, Any]) -> None:
        """Assignment would bypass the validation of the constructor, so it must be rejected."""
        setattr(getattr(self.library, kind)(**fields), name, -1)

    def create_basis(
        self,
        grid: Sequence[int] = (5,),
        cutoff: int | None = 1,
        taper: str = "sharp",
        method: str = "auto",
        **operator: Any,
    ) -> Any:
        return self.library.Basis(self.create_operator(**operator), grid, cutoff, taper, method)

    def validate_grid(self, grid: Sequence[int], **operator: Any) -> None:
        self.library.picard.basis.validate_grid(self.create_operator(**operator), grid)

    def evaluate_basis(self, point: Sequence[float], **basis: Any) -> None:
        self.create_basis(**basis).evaluate_functions(torch.tensor([[1.0] * len(point), point], dtype=torch.float64))

    def compute_norm(self, horizon: float) -> None:
        self.library.semigroup_norm(self.create_operator(), (5,), horizon)

    def create_model(self, nonlinearity: Any = None, **options: Any) -> Any:
        regime = self.library.Regime(radius=0.5, bound=3, lipschitz=2, horizon=0.25)
        operator = self.create_operator(**options.pop("operator", {}))
        options = {"cutoff": 1, "depth": 2, "steps": 3, "taper": "fejer"} | options
        return self.library.PicardFNO(operator, regime, nonlinearity=nonlinearity, **options).double()

    def use_function(self, name: str = "identity", scale: float = 1, offset: float = 0) -> None:
        self.create_model(lambda u: scale * _FUNCTIONS[name](u) + offset)

    def use_module(self, slope: float, dtype: str) -> None:
        """F is a module with parameters of this `dtype`, and has this `slope` for u < 0."""
        self.create_model(torch.nn.PReLU(init=slope, dtype=getattr(torch, dtype)))

    def replace_model_argument(self, **changes: Any) -> None:
        model = self.create_model()
        arguments = {"operator": model.operator, "regime": model.regime} | changes
        self.library.PicardFNO(**arguments, cutoff=1, depth=2, steps=3)

    def pass_input(self, u0: Any) -> None:
        self.create_model()(u0)

    def reload_varying(self, length: float) -> None:
        """F = (x / 5 + 1 - 4 t) u has been verified on a circle of length 1, when another `length` is loaded."""
        reaction = self.library.Varying(lambda t, x, u: (x[0] / 5 + 1 - 4 * t) * u)
        model = self.create_model(reaction, operator={"lengths": (1,)})
        model(_create_tensor((3,)))
        model.load_state_dict(self.create_model(reaction, operator={"lengths": (length,)}).state_dict())
        model(_create_tensor((3,)))

    def use_network(self, lipschitz: float) -> None:
        self.create_model(self.library.LipschitzReLU(3, lipschitz))

    def use_varying(self, weights: Sequence[float], block_counts: Sequence[int] = (1,)) -> None:
        """F = (weights . (t, x)) u, on an interval of length 5."""
        reaction = self.library.Varying(lambda t, x, u: (weights[0] * t + weights[1] * x[0] + weights[2]) * u)
        model = self.create_model(reaction, operator={"kind": "Rectangle", "lengths": (5,), "boundary": "neumann"})
        for block_count in block_counts:
            model.rollout(_create_tensor((3,)) / 16, block_count)

    def run_model(
        self, shape: Sequence[int] = (2, 5), value: float = 0.25, dtype: str = "float64", **options: Any
    ) -> None:
        self.create_model(**options)(_create_tensor(shape, value, dtype))

    def run_map(self, shape: Sequence[int] = (2, 4, 5), dtype: str = "float64") -> None:
        self.create_model().picard_map(_create_tensor((2, 5)), _create_tensor(shape, dtype=dtype))

    def run_rollout(self, blocks: int, shape: Sequence[int] = (5,)) -> None:
        model = self.create_model(torch.sin)
        model._run_iterations = _interrupt_call
        model.rollout(_create_tensor(shape), blocks)

    def run_query(self, time: float = 0.1, shapes: Sequence[Sequence[int]] = ((2, 5), (2, 3, 1), (2, 3))) -> None:
        self.create_model().query(_create_tensor(shapes[0]), _create_tensor(shapes[1]), _create_tensor(shapes[2], time))

    def query_rollout(self, time: float) -> None:
        model = self.create_model(torch.sin)
        model._run_iterations = _interrupt_call
        model.query_rollout(_create_tensor((5,)), _create_tensor((2, 1)), _create_tensor((2,), time))

    def run_rollout_query(self, time: float) -> None:
        self.create_model().query_rollout(_create_tensor((5,)), _create_tensor((2, 1)), _create_tensor((2,), time))

    def load_model(self, source: Mapping[str, Any], **target: Any) -> None:
        self.create_model(operator=target).load_state_dict(self.create_model(operator=source).state_dict())

    def set_slopes(self, slopes: Sequence[float]) -> None:
        self.library.LipschitzReLU(3, 2, 2).double().set_slopes(slopes)

    def interpolate_line(self, slope: float) -> None:
        self.library.LipschitzReLU(3, 2, 4).double().interpolate(lambda u: slope * u)

    def load_network(self, limits: Sequence[float]) -> None:
        self.library.LipschitzReLU(*limits).load_state_dict(self.library.LipschitzReLU(3, 2).state_dict())

    def compute_lipschitz(self, name: str = "identity", bound: float = 1, offset: float = 0, region: Any = ()) -> None:
        reaction = (
            self.library.Varying(lambda t, x, u: t * u) if name == "varying" else lambda u: _FUNCTIONS[name](u) + offset
        )
        self.library.lipschitz_constant(reaction, bound, region)

    def solve(
        self,
        solver: str = "integrate",
        name: str = "identity",
        shape: Sequence[int] = (3,),
        value: float = 0.25,
        dtype: str = "float64",
        horizon: float = 1,
        **options: Any,
    ) -> None:
        u0 = _create_tensor(shape, value, dtype)
        getattr(self.library, solver)(self.create_operator(), _FUNCTIONS[name], u0, horizon, **options)

    def solve_samples(self, queries: int) -> None:
        self.library.Samples.solve(
            self.create_operator(), _interrupt_call, _create_tensor((2, 3)), 1, queries, torch.Generator()
        )

    def create_ball(
        self, grid: Sequence[int] = (5,), smoothness: float = 2, radius: float = 0.5, **operator: Any
    ) -> Any:
        return self.library.SobolevBall(self.create_operator(**operator), grid, smoothness=smoothness, radius=radius)

    def measure_norm(self, shape: Sequence[int]) -> None:
        self.create_ball((3, 5), dim=2).compute_norm(_create_tensor(shape))

    def sample_process(self, count: int = 2, **process: Any) -> None:
        self.library.GaussianProcess(**process).sample(self.create_ball(), count, torch.Generator().manual_seed(0))

    def create_sensor_grid(self, per_axis: int, dim: int = 1) -> None:
        self.library.regular_sensors(self.create_operator(dim=dim), per_axis)

    def create_sensors(self, shape: Sequence[int] = (3, 1), **ball: Any) -> Any:
        return self.library.Sensors(self.create_ball(**ball), _create_tensor(shape))

    def reconstruct(self, shape: Sequence[int] = (2, 3), value: float = 0, dtype: str = "float64") -> None:
        self.create_sensors().reconstruct(_create_tensor(shape, value, dtype))

    def create_observed_model(self, **ball: Any) -> None:
        self.library.ObservedFNO(self.create_model(), self.create_sensors(**ball))

    def estimate_complexity(self, signs: Sequence[int] = (1, 2, 3), name: str | None = None) -> None:
        model = self.create_model(name and _FUNCTIONS[name])
        self.library.rademacher_suprema(
            model, _create_tensor((2, 5)), _create_tensor((2, 3, 1)), _create_tensor((2, 3)), _create_tensor(signs)
        )

    def create_picard_trainer(self, target: float = 1, batch: int = 2) -> None:
        samples = self.library.Samples(
            0 * _create_tensor((3, 5)),
            _create_tensor((3, 1, 1)),
            _create_tensor((3, 1)),
            target * _create_tensor((3, 1)),
        )
        schedule = self.library.Schedule(epochs=1, batch=batch, learning_rate=1)
        self.library.picard_trainer(self.create_model(), samples, schedule)

    def train_epoch(self, scale: float = 1, optimiser: str = "adam") -> Any:
        weights = torch.nn.ParameterList([_create_tensor((2, 3))])
        schedule = self.library.Schedule(epochs=2, batch=1, learning_rate=1, optimiser=optimiser)
        trainer = self.library.Trainer(weights, lambda _: scale * weights[0].sum(), 1, schedule)
        trainer.run_epoch()
        return trainer

    def restore_trainer(self, changes: Mapping[str, Any], optimiser: str = "adam") -> None:
        """`changes` replaces tensors of the state by name; None removes every name with that prefix."""
        trainer = self.train_epoch(optimiser=optimiser)
        removed = tuple(name for name, value in changes.items() if value is None)
        replaced = {name: torch.tensor(value) for name, value in changes.items() if value is not None}
        state = trainer.state_dict() | replaced
        trainer.load_state_dict({name: value for name, value in state.items() if not name.startswith(removed)})
