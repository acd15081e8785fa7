"""The lattice FNO as a subject.

Fields are (batch, channels, *points.shape). A complex dtype of the input selects a model for complex data.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from fractions import Fraction
from functools import partial
from operator import attrgetter
from typing import Any, Self, cast
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.impl.kernels.cuda_graphs import WARMUP_CALL_COUNT

from ..engine.measurements import Array
from .base import TorchSubject, to_array
from .points import ExecutionMode, Points, Rank1, Target, TensorGrid

AffineLayers = Sequence[tuple[Array, Array]]
"""A matrix and a bias for each layer of P or Q."""


@contextmanager
def forbid_writes(**tensors: object) -> Iterator[None]:
    """Raise ViolationError if the body changes one of `tensors`. Values that are not tensors are ignored."""
    originals = {name: (value, value.detach().clone()) for name, value in tensors.items() if isinstance(value, Tensor)}
    yield
    for name, (tensor, original) in originals.items():
        if not torch.equal(tensor, original):
            raise ViolationError(f"the tensor passed as {name} was changed", Cause.INPUT_CHANGED)


class LatticeSubject(TorchSubject):
    def with_lattice_method(self, method: str) -> Self:
        return replace(self, method=method)

    @contextmanager
    def override_lattice_constants(self, constants: Iterable[tuple[str, float]]) -> Iterator[None]:
        """Replace constants of `library` during the body. A name is a path such as "lattice.cbc.RESOLUTION"."""
        clear_shared_plans = self.library.lattice.plans.get_shared_plan.cache_clear  # they depend on the constants
        with ExitStack() as stack:
            clear_shared_plans()
            stack.callback(clear_shared_plans)
            for path, value in constants:
                module, _, name = path.rpartition(".")
                stack.enter_context(patch.object(attrgetter(module)(self.library), name, value))
            yield

    def build_box(self, dim: int, bound: int) -> Array:
        return to_array(self.library.box(dim, bound))

    def build_hyperbolic_cross(self, bound: Fraction, omega: Fraction, weights: Sequence[Fraction]) -> Array:
        return to_array(self.library.hyperbolic_cross(len(weights), bound, omega, weights))

    def build_index_set(self, dim: int, bound: str, omega: str, weights: Sequence[str] | None, as_box: bool) -> Array:
        """Return the index set for options as the command line passes them."""
        return to_array(self.library.lattice.index_sets.build_index_set(dim, bound, omega, weights, as_box))

    def compute_coordinates(self, points: Points) -> Array:
        """Return the library's coordinates of `points` in float64, as (*points.shape, d)."""
        return to_array(self._build_point_set(points).coordinates())

    def find_collision(self, modes: Array, points: Points) -> tuple[tuple[int, ...], ...] | None:
        """Return the pair of `modes` that the model reports when it rejects `points`, or None if it accepts them."""
        try:
            self.library.LatticeFNO(modes, self._build_point_set(points), widths=(1, 1), complex_data=True)
        except self.library.AliasingError as error:
            return tuple(error.collision)
        return None

    def lattice_conv(self, x: Array, z: Sequence[int], modes: Array, weights: Array) -> Array:
        """Return eq. (9) at the points (k z mod m) / m. `x` is complex, (channels, m). Colliding modes are summed."""
        batch = np.stack([np.roll(x, 1, axis=-1) / 2, x])  # a second sample exposes faults that mix samples
        return np.asarray(self.run_convolution(batch, Rank1(tuple(z), x.shape[-1]), modes, weights)[1])

    def run_convolution(
        self, x: Array, points: Points, modes: Array, weights: Array, at: Target | None = None
    ) -> Array:
        """Return eq. (9) at `at`, which defaults to `points`. `weights` is (modes, channels out, channels in)."""
        layer = self._build_convolution(x, points, modes, weights)
        v = self._to_tensor(x)
        target = at and self._build_point_set(at)
        with forbid_writes(v=v, at=target):
            return to_array(layer(v, at=target))

    def _build_convolution(self, x: Array, points: Points, modes: Array, weights: Array) -> Any:
        mode_tensor = torch.tensor(modes)
        layer = self._move_module(
            self.library.SpectralConvolution(
                mode_tensor,
                self._build_point_set(points),
                channels_in=weights.shape[2],
                channels_out=weights.shape[1],
                **self._get_layer_options(x),
            )
        )
        mode_tensor.zero_()  # the layer must hold its own copy of the modes
        layer.kernel.set_matrices(self._to_tensor(weights))
        return layer

    def run_fno(
        self,
        a: Array,
        points: Points,
        modes: Array,
        weights: Mapping[str, Array],
        activation: str,
        at: Target | None = None,
        a_at: Array | None = None,
        execution_mode: ExecutionMode = "autograd",
        **options: Any,
    ) -> Array:
        """Return the output (3)-(4) for the input `a` and the weights P, Q, Wl, Kl and bl.

        The output is evaluated at `at`, which defaults to `points`. `a_at` holds the input's values there, and may be
        None if the input has no mode outside `modes`. `options` are passed to `_build_fno`.
        """
        model, _ = self._build_fno(a, points, modes, weights, activation, **options)
        target = at and self._build_point_set(at)
        fields = {name: self._to_tensor(field) for name, field in {"a": a, "a_at": a_at}.items() if field is not None}
        with forbid_writes(at=target, **fields), self._enter_mode(execution_mode):
            if execution_mode != "vmap":
                return to_array(model(at=target, **fields))
            batches = {name: field[:, None] for name, field in fields.items()}
            return to_array(torch.vmap(lambda sample: model(at=target, **sample))(batches)[:, 0])

    def run_fno_on_point_sets(
        self, inputs: Sequence[tuple[Array, Points]], *arguments: Any, **options: Any
    ) -> list[Array]:
        """Return the outputs of one model for each input and its points. The other arguments are as in `run_fno`."""
        model, _ = self._build_fno(inputs[0][0], *arguments, **options)
        outputs = [model(self._to_tensor(a), self._build_point_set(points)) for a, points in inputs]
        return [to_array(output) for output in outputs]

    def compute_fno_derivatives(
        self,
        a: Array,
        points: Points,
        modes: Array,
        weights: Mapping[str, Array],
        activation: str,
        cotangent: Array,
        directions: Mapping[str, Array],
        names: Sequence[str] | None = None,
        execution_mode: ExecutionMode = "autograd",
        second_order: bool = False,
        **options: Any,
    ) -> dict[str, float]:
        """Return the derivative of Re sum(conj(cotangent) * output) along each of `directions`, by backpropagation.

        If `names` is not None, the input and the weights that it does not list are frozen. If `second_order` is set,
        the function that is differentiated is the sum of the first derivatives.
        """
        model, inputs = self._build_fno(a, points, modes, weights, activation, **options)
        field = self._to_tensor(a)
        output_gradient = self._to_tensor(cotangent)
        inputs["a"] = field
        for name, tensor in inputs.items():
            tensor.requires_grad_(names is None or name in names)
        inputs = {name: tensor for name, tensor in inputs.items() if tensor.requires_grad}
        # Loading the directions as weights puts them in the model's own layout.
        _, steps = self._build_fno(a, points, modes, directions, activation, **options)
        steps["a"] = self._to_tensor(directions["a"])
        if self.replayed:
            gradients = self._compute_trainer_gradients(model, inputs, output_gradient)
        else:
            with forbid_writes(a=field, cotangent=output_gradient), self._enter_mode(execution_mode):
                with forward_ad.dual_level() if self.unfused else nullcontext():
                    output = model(field)
                differentiate = partial(torch.autograd.grad, inputs=list(inputs.values()), materialize_grads=True)
                gradients = differentiate(output, grad_outputs=output_gradient, create_graph=second_order)
                if second_order:
                    gradients = differentiate(gradients, grad_outputs=[steps[name].detach() for name in inputs])
        return self._contract_gradients(dict(zip(inputs, gradients, strict=True)), steps)

    def _contract_gradients(self, gradients: Mapping[str, Any], steps: Mapping[str, Tensor]) -> dict[str, float]:
        """Return the real inner product of each gradient with the step of the same name. None counts as 0."""
        return {
            name: 0.0
            if gradient is None
            else float(np.vdot(to_array(gradient).astype(complex), to_array(steps[name])).real)
            for name, gradient in gradients.items()
        }

    def _compute_trainer_gradients(
        self, model: Any, inputs: Mapping[str, Tensor], cotangent: Tensor
    ) -> tuple[Any, ...]:
        """Return the gradients of `inputs` that a trainer stores in a step.

        Earlier steps use other weights and another sample, so a CUDA graph that retains stale values fails.
        """
        a = inputs["a"]
        container = torch.nn.ModuleList([model])
        container.a = torch.nn.Parameter(torch.view_as_real(a.detach()) if a.is_complex() else a.detach())
        restore_dtype = torch.view_as_complex if a.is_complex() else torch.as_tensor
        cotangents = torch.stack([cotangent, -3 * cotangent]).conj().resolve_conj()

        def compute_loss(sample_indices: Tensor) -> Any:
            return (model(restore_dtype(cast(Tensor, container.a))) * cotangents[sample_indices]).real.sum()

        schedule = self.library.Schedule(epochs=1, batch=1, learning_rate=0.25)
        trainer = self.library.Trainer(container, compute_loss, 2, schedule, replayable=True)
        initial_state = deepcopy(container.state_dict())
        for _ in range(WARMUP_CALL_COUNT):
            trainer.step(torch.ones(1, dtype=torch.long, device=self.device))
        container.load_state_dict(initial_state)
        trainer.step(torch.zeros(1, dtype=torch.long, device=self.device))
        input_gradient = restore_dtype(cast(Tensor, container.a.grad))
        return tuple(input_gradient if tensor is a else tensor.grad for tensor in inputs.values())

    def _build_fno(
        self,
        a: Array,
        points: Points,
        modes: Array,
        weights: Mapping[str, Array],
        activation: str,
        lifting: AffineLayers = (),
        projection: AffineLayers = (),
        embedding: str = "none",
        units: Sequence[float] = (),
    ) -> tuple[Any, dict[str, Tensor]]:
        """Return a model with `weights`, and its parameters under the names of `weights`.

        If `lifting` or `projection` has layers, they replace the matrix P or Q.
        """
        layers = range(1, sum(name.startswith("W") for name in weights) + 1)
        model: Any = self._move_module(
            self.library.LatticeFNO(
                modes,
                self._build_point_set(points),
                channels_in=a.shape[1],
                channels_out=len(weights["Q"]),
                widths=[len(weights["P"]), *(len(weights[f"W{index}"]) for index in layers)],
                activation=activation,
                embedding=embedding,
                lifting_widths=[len(matrix) for matrix, _ in lifting[:-1]],
                projection_widths=[len(matrix) for matrix, _ in projection[:-1]],
                units=self.library.Units(*units),
                **self._get_layer_options(a),
            )
        )
        real_parameters: dict[str, Tensor] = {}
        kernels = {}
        for name, pointwise_map, affine_layers in (("P", model.lifting, lifting), ("Q", model.projection, projection)):
            real_parameters |= {} if affine_layers else {name: pointwise_map.matrices[0]}
            for parameters, values in zip(
                (pointwise_map.matrices, pointwise_map.biases), zip(*affine_layers, strict=True), strict=False
            ):
                for parameter, value in zip(parameters, values, strict=False):  # a linear map has no bias
                    parameter.detach().copy_(self._to_tensor(value))
        for index, layer in zip(layers, model.layers, strict=True):
            real_parameters |= {f"W{index}": layer.local, f"b{index}": layer.bias}
            layer.kernel.set_matrices(self._to_tensor(weights[f"K{index}"]))
            kernels[f"K{index}"] = layer.kernel.pairs
        with torch.no_grad():
            for name, parameter in real_parameters.items():
                parameter.copy_(self._to_tensor(weights[name]))
        return model, real_parameters | kernels

    def _enter_mode(self, mode: ExecutionMode) -> AbstractContextManager[object]:
        if mode == "autocast":
            return torch.autocast(torch.device(self.device).type)
        if mode == "inference":
            return torch.inference_mode()
        return torch.no_grad() if mode == "no_grad" else nullcontext()

    def _get_layer_options(self, data: Array) -> dict[str, Any]:
        return {"complex_data": np.iscomplexobj(data), "allow_aliasing": True, "method": self.method}

    def _build_point_set(self, points: Target) -> Any:
        if isinstance(points, Rank1):
            return self.library.Lattice(points.generating_vector, points.size)
        if isinstance(points, TensorGrid):
            return self.library.Grid(points.shape)
        return torch.tensor(points.numerators, dtype=torch.float64) / points.denominator
