"""A JAX model as a member of a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import jax
import numpy as np

from ...core.arrays import Array
from ...core.compared_model import list_graph_values
from ...core.phase_errors import PhaseErrors
from .jax_capabilities import JaxDifferentiable
from .jax_model import JaxModel, UntraceableError, compute_checksum
from .jax_modules import list_arrays
from .jax_program import PHASE_ERRORS, is_inexact
from .jax_scripts import format_setup
from .pair_scripts import format_jax_function


class ComparedJaxModel(JaxModel):
    """Implements `ComparedModel`."""

    @cached_property
    def unit_roundoff(self) -> float:
        dtypes = [self.dtype]
        with suppress(Exception):  # The comparison reports why the model cannot be traced.
            dtypes += [array.dtype for array in self.parameters.values()]
        return max(float(jax.numpy.finfo(dtype).eps) / 2 for dtype in dtypes)  # type: ignore[no-untyped-call]

    @cached_property
    def _differentiable(self) -> JaxDifferentiable:
        return JaxDifferentiable(self, is_widened=False)

    @contextmanager
    def perturb_phases(self, errors: PhaseErrors) -> Iterator[None]:
        token = PHASE_ERRORS.set(errors)
        try:
            yield
        finally:
            PHASE_ERRORS.reset(token)

    def compute_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        if PHASE_ERRORS.get():  # The parameters must not count as constant matrices.
            return self.run_with_parameters(inputs, {})
        return super().compute_outputs(inputs)

    def get_parameter_values(self) -> dict[str, Array]:
        return dict(self._differentiable.parameters)

    def run_with_parameters(self, inputs: Sequence[Array], parameters: Mapping[str, Array]) -> dict[str, Array]:
        return dict(zip(self.get_program(inputs)[1], self._differentiable.run(inputs, parameters), strict=True))

    def compute_vjp(self, inputs: Sequence[Array], cotangents: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
        values: dict[str | int, Array] = dict([*enumerate(inputs), *self._differentiable.parameters.items()])
        results = self._differentiable.compute_gradients(inputs, {}, cotangents, list(values))
        gradients = {
            key: np.zeros_like(value) if result is None else result
            for (key, value), result in zip(values.items(), results, strict=True)
        }
        return [gradients[index] for index in range(len(inputs))], {name: gradients[name] for name in self.parameters}

    def list_intermediate_values(self, inputs: Sequence[Array]) -> list[Array]:
        return list_graph_values(self.trace_model(inputs))

    def format_script_function(self, name: str) -> str:
        constants = {}
        with suppress(UntraceableError):
            constants = {} if list_arrays(self.model) else self._locate_parameters()
        return format_jax_function(name, self._call_source, format_setup(self.model, name), constants)

    def _locate_parameters(self) -> dict[str, tuple[int, int, int]]:
        """Return the `constants` of `format_jax_function`."""
        held = [array for array in self.get_program(self.example_inputs)[0].held_arrays if is_inexact(array)]
        checksums = [*map(compute_checksum, held)]
        locations = {}
        for name, parameter in self.parameters.items():
            position = next((index for index, array in enumerate(held) if array is parameter), len(held))
            checksum = compute_checksum(parameter)
            locations[name] = (checksum, checksums[:position].count(checksum), parameter.size)
        return locations
