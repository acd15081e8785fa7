"""Calls of the lattice library in which one argument varies, as a subject."""

import inspect
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from ..engine.unsupported import is_raised_by_subject
from .lattice import LatticeSubject

Calls = dict[str, Callable[[Any], object]]


class LatticeArgumentSubject(LatticeSubject):
    def get_lattice_defaults(self, path: str) -> dict[str, object]:
        """Return the default of each parameter of the library's function or class at `path`, such as "cbc"."""
        parameters = inspect.signature(attrgetter(path)(self.library)).parameters
        return {name: parameter.default for name, parameter in parameters.items()}

    def list_positional_only_parameters(self, path: str) -> list[str]:
        """Return the parameters of the library's function or class at `path` that cannot be passed by keyword."""
        parameters = inspect.signature(attrgetter(path)(self.library)).parameters
        return [name for name, parameter in parameters.items() if parameter.kind == parameter.POSITIONAL_ONLY]

    def probe_lattice_argument(self, name: str, value: object, error_type: type[Exception]) -> str | None:
        """Make the call `name` with `value`. Return the message of its `error_type`, or None if it accepts `value`."""
        calls = self._list_set_calls() | self._list_model_calls() | self._list_solver_calls() | self._list_rule_calls()
        calls |= self._list_type_calls()
        try:
            calls[name](value)
        except error_type as error:
            # An incidental error from NumPy or torch does not show that the library validated the argument.
            if not (is_raised_by_subject(self, error, error_type) or isinstance(error, ValidationError)):
                raise
            return str(error)
        return None

    def _list_set_calls(self) -> Calls:
        library = self.library
        meta_device = torch.device("meta")

        def compute_coordinates(points: Any) -> None:
            with meta_device:
                points.coordinates()

        return {
            "box dim": lambda dim: library.box(dim, 0),
            "box bound": lambda bound: library.box(2, bound),
            "box bound as text": lambda bound: library.lattice.index_sets.build_index_set(1, bound, 1, None, True),
            "non-negative rational": lambda text: library.lattice.index_sets.parse_rational("x", text, allow_zero=True),
            "cross dim": lambda dim: library.hyperbolic_cross(dim, 1, weights=["1/2"] * dim),
            "cross omega": lambda omega: library.hyperbolic_cross(2, 3, omega),
            "cross dim and bound": lambda arguments: library.hyperbolic_cross(*arguments),
            "cross bound": lambda bound: library.hyperbolic_cross(2, bound),
            "cross bound and weights": lambda numbers: library.hyperbolic_cross(
                len(numbers) - 1, numbers[0], weights=numbers[1:]
            ),
            "series shapes": lambda shapes: library.evaluate(
                torch.zeros(shapes[0], dtype=torch.long), self._create_ones(shapes[1]), library.Grid([2])
            ),
            "cross weights": lambda weights: library.hyperbolic_cross(2, 3, weights=weights),
            "grid shape": library.Grid,
            "grid coordinates": lambda shape: compute_coordinates(library.Grid(shape)),
            "lattice dim": lambda dim: library.Lattice([1] * dim, 2),
            "lattice size": lambda size: library.Lattice([1], size),
            "lattice component": lambda z: library.Lattice([1, z], 7),
            "lattice coordinates": lambda size: compute_coordinates(library.Lattice([1, 3], size)),
            "field eta": lambda eta: library.RandomField(1, 1, eta=eta),
            "field y shape": lambda shape: library.RandomField(1, 1, eta=1).coefficients(self._create_ones(shape)),
        }

    def _list_model_calls(self) -> Calls:
        library = self.library
        modes = torch.arange(-1, 2)[:, None]
        grid = library.Grid([4])

        def build_unallocated(model_class: Any = library.LatticeFNO, mode_count: int = 1, **options: Any) -> None:
            mode_table = torch.arange(mode_count)[:, None]
            with torch.device("meta"):
                model_class(mode_table, grid, complex_data=True, **options)

        def build_convolution(sizes: tuple[int, int, int]) -> None:
            build_unallocated(library.SpectralConvolution, sizes[0], channels_in=sizes[1], channels_out=sizes[2])

        def build_model(**options: Any) -> Any:
            return self._move_module(library.LatticeFNO(modes, grid, widths=(1, 1), **options))

        def build_config(**overrides: Any) -> None:
            fields = {"modes": [[0]], "shape": [4], "generating_vector": None, "channels_in": 1, "channels_out": 1}
            fields |= {"widths": [1, 1], "lifting_widths": [], "projection_widths": [], "embedding": "none"}
            fields |= {"units": library.Units(), "activation": "relu", "complex_data": True}
            schedule = library.Schedule(epochs=1, batch=1, learning_rate=1)
            library.LatticeConfig(schedule=schedule, **fields | overrides)

        def call_model(shape: tuple[int, ...], *points: Any, **options: Any) -> None:
            build_model()(self._create_ones(shape), *points, **options)

        def train_model(u: Tensor, batch_size: int = 2) -> None:
            model = self._move_module(library.LatticeFNO(modes, grid, widths=(2, 5), channels_in=3))
            schedule = library.Schedule(epochs=1, batch=batch_size, learning_rate=1)
            library.lattice_trainer(model, self._create_ones((len(u), 3, 4)), u, schedule)

        def train_on_expanded_field(point_count: int) -> None:
            field = self._create_ones((1, 1, 1)).expand(1, 1, point_count)  # allocates one element
            library.lattice_trainer(build_model(), field, field, library.Schedule(epochs=1, batch=1, learning_rate=1))

        def compute_error(u: Tensor) -> None:
            library.compute_relative_error(build_model(projection_widths=(2,)), self._create_ones((2, 1, 4)), u)

        def load_weights(mode_table: tuple[tuple[int, ...], ...]) -> None:
            target = library.SpectralConvolution(torch.tensor(mode_table), grid, complex_data=True)
            target.load_state_dict(library.SpectralConvolution(modes, grid, complex_data=True).state_dict())

        return {
            "modes": lambda mode_table: library.SpectralConvolution(
                mode_table, library.Grid([5, 5]), complex_data=True
            ),
            "modes of real data": lambda mode_table: library.SpectralConvolution(mode_table, library.Grid([5, 5])),
            "modes of a state_dict": load_weights,
            "modes shape": lambda shape: library.SpectralConvolution(
                torch.zeros(shape, dtype=torch.long), library.Grid([5, 5])
            ),
            "modes of a configuration": lambda mode_table: build_config(modes=mode_table),
            "shape of a configuration": lambda shape: build_config(shape=shape),
            "extra state length": lambda length: build_model().set_extra_state(
                build_model().get_extra_state().repeat(2)[:length]
            ),
            "width count": lambda count: build_unallocated(widths=[1] * count),
            "hidden layer counts": lambda counts: build_unallocated(
                lifting_widths=[1] * counts[0], projection_widths=[1] * counts[1]
            ),
            "widths": lambda widths: build_unallocated(widths=widths),
            "channels_in": lambda count: build_unallocated(channels_in=count),
            "channels_out": lambda count: build_unallocated(channels_out=count),
            "lifting width": lambda count: build_unallocated(lifting_widths=[count]),
            "projection width": lambda count: build_unallocated(projection_widths=[count]),
            "channels_out of a wide model": lambda count: build_unallocated(
                widths=(2**16, 2**16 - 1), channels_out=count
            ),
            "convolution modes and channels": build_convolution,
            "activation": lambda name: build_unallocated(activation=name),
            "embedding": lambda name: build_unallocated(embedding=name),
            "method": lambda name: build_unallocated(method=name),
            "units": lambda numbers: library.Units(*map(float, numbers)),
            "input shape": call_model,
            "input grid": lambda shape: call_model((2, 1, *shape), library.Grid(shape)),
            "input grid of a matrix": lambda size: build_model(method="matrix")(
                self._create_ones((2, 1, size)), library.Grid([size])
            ),
            "input is complex": lambda complex_data: build_model(complex_data=bool(complex_data))(
                self._create_ones((2, 1, 4)) * 1j
            ),
            "output grid": lambda shape: call_model((2, 1, 4), at=library.Grid(shape)),
            "output coordinates shape": lambda shape: call_model((2, 1, 4), at=self._create_ones(shape)),
            "a_at shape": lambda shape: call_model((2, 1, 4), at=library.Grid([5]), a_at=self._create_ones(shape)),
            "a_at has points": lambda has_points: call_model(
                (2, 1, 4), at=grid if has_points else None, a_at=self._create_ones((2, 1, 4))
            ),
            "input outside the index set": self._interpolate_input,
            "kernel shape": lambda shape: build_model().layers[0].kernel.set_matrices(self._create_ones(shape) + 0j),
            "constant input at other points": lambda value: build_model()(
                value * self._create_ones((2, 1, 4)), at=library.Grid([3])
            ),
            "kernel asymmetry": self._set_asymmetric_kernel,
            "options of a state_dict": lambda options: build_model(
                activation=options[0], embedding=options[1]
            ).load_state_dict(build_model(activation="swish", embedding="coordinates").state_dict()),
            "test target shape": lambda shape: compute_error(self._create_ones(shape)),
            "test target value": lambda value: compute_error(value * self._create_ones((2, 1, 4))),
            "point count of a step": train_on_expanded_field,
            "target shape": lambda shape: train_model(self._create_ones(shape)),
            "target value": lambda value: train_model(float(value) * self._create_ones((2, 1, 4))),
            "sample count and batch size": lambda sizes: train_model(self._create_ones((sizes[0], 1, 4)), sizes[1]),
        }

    def _interpolate_input(self, epsilons: float) -> None:
        """The last sample is 1/4, plus a wave outside the index set of `epsilons` times its machine epsilon."""
        library = self.library
        a = self._create_ones((2, 1, 4096))
        model = self._move_module(
            library.LatticeFNO(library.box(1, 24), library.Grid([4096]), widths=(1, 1), method="fft")
        )
        a[1, :, ::2] += epsilons * torch.finfo(a.dtype).eps
        a[1, :, 1::2] -= epsilons * torch.finfo(a.dtype).eps
        a[1] /= 4
        model(a, at=library.Grid([3]))

    def _set_asymmetric_kernel(self, epsilons: float) -> None:
        """kappa-hat(0) is 8, and kappa-hat(1) and kappa-hat(-1) differ by `epsilons` times its machine epsilon."""
        layer = self._move_module(self.library.SpectralConvolution(self.library.box(1, 1), self.library.Grid([3])))
        defect = 8 * epsilons * torch.finfo(layer.kernel.pairs.dtype).eps
        layer.kernel.set_matrices(torch.tensor([0j, 8, defect], device=self.device).view(3, 1, 1))

    def _list_solver_calls(self) -> Calls:
        library = self.library

        def build_solver(counts: tuple[int, int]) -> Any:
            return library.EllipticSolver(*(torch.arange(count)[:, None] for count in counts), "fft")

        def solve(field: Any = ((1, 0),), load: Any = (0, 4, 1), **options: float) -> None:
            a, f = (torch.as_tensor(values, dtype=torch.complex128, device=self.device) for values in (field, load))
            build_solver((2, 3))(a, f, **options)

        return {
            "solver mode counts": build_solver,
            "solver FFT size": lambda size: library.EllipticSolver(
                torch.tensor([[0], [-3]]), torch.tensor([[-2], [size - 6]]), "fft"
            ),
            "solver field shape": lambda shape: solve(field=torch.eye(1, shape[-1]).expand(shape)),
            "solver load shape": lambda shape: solve(load=torch.zeros(shape)),
            "solver load mean": lambda mean: solve(load=(float(mean), 4, 1)),
            "solver field coefficient": lambda value: solve(field=((1, 0), (1, 0), (1, float(value)))),
            "solver field wavenumber": lambda h: library.EllipticSolver(
                torch.tensor([[0], [h], [-h]]), torch.tensor([[1]])
            )(self._create_ones((1, 3)) * self._create_ones((3,)).new_tensor([1, 1, -1]), self._create_ones((1,))),
            "solver tolerance": lambda tolerance: solve(tolerance=tolerance),
            "solver field minimum": lambda minimum: library.lattice.ellipticity.validate_ellipticity(
                torch.tensor([[0], [1], [-1]]),
                self._create_ones((2, 3)).new_tensor([1, 2 - minimum, -1]).repeat(2, 1) + 0j,
            ),
        }

    def _list_rule_calls(self) -> Calls:
        library = self.library
        weights = library.product_weights([1, 0.5])
        modes = torch.cartesian_prod(*[torch.arange(-1, 2)] * 2)
        return {
            "cbc size": lambda size: library.cbc(size, weights),
            "cbc alpha": lambda alpha: library.cbc(4, weights, alpha),
            "cbc alpha with shifts": lambda alpha: library.cbc(4, weights, alpha, shifted=True),
            "cbc size and min_point_count": lambda sizes: library.cbc(sizes[0], weights, min_point_count=sizes[1]),
            "cbc size, orders and alpha": lambda sizes: library.cbc(
                sizes[0], library.Weights([[1]] * sizes[1], [1] * sizes[1]), sizes[2]
            ),
            "cbc size, dim and factor count": lambda sizes: library.cbc(
                sizes[0], library.Weights([[1] * sizes[2]] * sizes[1], [1] * sizes[1] * sizes[2])
            ),
            "cbc size, product weight count and alpha": lambda sizes: library.cbc(sizes[0], [1] * sizes[1], sizes[2]),
            "cbc weight": lambda gamma: library.cbc(4, library.product_weights([gamma] * 3)),
            "weight": lambda gamma: library.product_weights([1, float(gamma)]),
            "weight count": lambda count: library.product_weights([1] * count),
            "factor counts": lambda counts: library.Weights([[1] * count for count in counts]),
            "factor counts and ratio count": lambda counts: library.Weights(
                [[1] * count for count in counts[:-1]], [1] * counts[-1]
            ),
            "ratio": lambda ratio: library.Weights([[1]], [ratio]),
            "POD lambda": lambda lam: library.pod_weights([1], lam),
            "SPOD lambda": lambda lam: library.spod_weights([1], 2, lam),
            "SPOD alpha": lambda alpha: library.spod_weights([1], alpha, 1),
            "spatial weights dim": lambda dim: library.spatial_weights(dim, 1, 1),
            "search max_node_count": lambda count: library.find_reconstructing_lattice(modes, 9, max_node_count=count),
            "search size": lambda size: library.find_reconstructing_lattice(modes, size),
            "search mode count": lambda count: library.find_reconstructing_lattice(
                torch.arange(count).repeat(2, 1).T, count
            ),
            "greedy span": lambda span: library.find_greedy_lattice(torch.tensor([[0, 1], [1, 1], [2, 1 + span]])),
        }

    def _list_type_calls(self) -> Calls:
        """Return calls whose value is the name of a type, to which they convert an otherwise valid argument."""
        library = self.library
        modes = torch.tensor([[0]])
        grid = library.Grid([4])
        containers: dict[str, Callable[[Any], Any]] = {
            "list": list,
            "iterator": iter,
            "array": np.array,
            "tensor": torch.tensor,
            "set": set,
            "dict": dict.fromkeys,
            "str": str,
            "bytes": bytes,
            "scalar": max,
            "0-d array": lambda values: np.array(max(values)),
        }

        def build_model(**options: Any) -> Any:
            return self._move_module(library.LatticeFNO(modes, grid, **{"widths": (1, 1)} | options))

        def create_field(container: str) -> Any:
            ones = self._create_ones((1, 1, 4))
            return ones if container == "tensor" else containers[container](ones.tolist())

        records = {
            "Units": library.Units,
            "Weights": lambda: library.product_weights([1]),
            "Construction": lambda: library.cbc(2, [1]),
            "WeightNorms": lambda: library.compute_weight_norms(build_model(), 1, 1),
        }
        return {
            "generating vector type": lambda name: library.Lattice(containers[name]([1, 3]), 7),
            "widths type": lambda name: build_model(widths=containers[name]([1, 2])),
            "solver modes type": lambda name: library.EllipticSolver(modes, containers[name]([[1]])),
            "test a_at type": lambda name: library.compute_relative_error(
                build_model(), create_field("tensor"), create_field("tensor"), at=grid, a_at=create_field(name)
            ),
            "modes dtype": lambda name: library.SpectralConvolution(modes.to(getattr(torch, name)), grid),
            "field y dtype": lambda name: library.RandomField(1, 1, eta=1).coefficients(
                torch.ones(2, 6, dtype=getattr(torch, name))
            ),
            "hash of a record": lambda name: hash(records[name]()),
        }

    def _create_ones(self, shape: tuple[int, ...]) -> Tensor:
        return torch.ones(shape, dtype=getattr(torch, self.dtype), device=self.device)
