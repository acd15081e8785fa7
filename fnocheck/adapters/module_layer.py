"""A torch module as a function of NumPy arrays. The conversion must not hide anything that the module does."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from ..core.arrays import Array, Shape, sup
from ..core.causes import Cause
from ..core.errors import ViolationError
from .models.torch_tensors import TensorSnapshot

_LEAK_FRACTION = 2.0**-5
"""Every claim fails if a batch changes a sample's output by this fraction of the difference between two outputs.

The batch claims detect smaller changes, down to the rounding of the dtype.
"""

_LEAK_ROUNDING = 2.0**-19
"""16 units in the last place of float32, relative to the output."""


@dataclass
class _LayerState:
    is_validated: bool = False
    is_linear_in_weights: bool = False


@dataclass(frozen=True)
class ModuleLayer:
    """A module as `apply(x, out_shape=None)`, where `x` is (channels_in, *grid).

    Until one input is nonzero, each call also checks that the module keeps its parameters, and that the output for
    `x` does not depend on another sample in the batch.

    Attributes:
        module: the torch module.
        forward: calls the module on a batch.
        device: the device of the module, to which inputs are copied.
        checks_samples: if false, only the batch claims compare a sample in a batch with the same sample alone.
    """

    module: nn.Module
    forward: Callable[[nn.Module, Tensor, Shape | None], Tensor] = field(repr=False)
    device: str
    checks_samples: bool = True
    _state: _LayerState = field(default_factory=_LayerState, init=False, repr=False, compare=False)

    def __call__(self, x: Array, out_shape: Shape | None = None) -> Array:
        if self._state.is_validated:
            return np.asarray(self.apply_batch(x[None], out_shape)[0])
        parameters = [
            (name, parameter, parameter.detach().clone())
            for name, parameter in self.module.named_parameters()
            if not nn.parameter.is_lazy(parameter)
        ]
        output = np.asarray(self.apply_batch(x[None], out_shape)[0])
        if x.any() and np.isfinite(output).all():
            self._state.is_validated = True
            with suppress(NotImplementedError):  # the batch claims distinguish an unsupported batch from an error
                if self.checks_samples:
                    self._require_independent_samples(x, output.copy(), out_shape)
        for name, parameter, original in parameters:
            if not torch.equal(parameter, original) and not original.isnan().any():
                raise ViolationError(f"the forward pass modified the parameter {name!r}", Cause.WEIGHTS_CHANGED)
        return output

    def apply_batch(self, x: Array, out_shape: Shape | None = None) -> Array:
        """Map (batch, channels_in, *grid) to (batch, channels_out, *out_shape)."""
        with torch.no_grad():
            return self._run_forward(torch.tensor(x, device=self.device), out_shape).numpy(force=True)

    def is_linear_in_weights(self, x: Array) -> bool:
        """Return whether doubling the trainable weights doubles the output. Factorised or frozen weights fail this."""
        if not self._state.is_linear_in_weights:
            weights = [parameter.data for parameter in list_trainable_parameters(self.module)]
            original = self(x).copy()
            for weight in weights:  # doubling and halving are exact
                weight.mul_(2)
            doubled = self(x).copy()
            for weight in weights:
                weight.div_(2)
            self._state.is_linear_in_weights = sup(doubled - 2 * original) <= 2**-16 * sup(original)
        return self._state.is_linear_in_weights

    def compute_gradients(self, x: Array, cotangent: Array, of_weights: bool) -> list[Array]:
        """Return the gradient of Re sum(conj(cotangent) * layer(x)) in each trainable parameter, or in `x`.

        The batch is (other, x, x), with 0, -1 and 2 times `cotangent`. A backward pass that mixes, averages or omits
        samples then gives another result.
        """
        batch = np.array([x[..., ::-1] / 2, x, x])
        cotangents = np.array([0 * cotangent, -cotangent, 2 * cotangent])
        (gradients,) = self.compute_batch_gradients(batch, cotangents[None], of_weights)
        return gradients if of_weights else [gradients[0][2] / 2]

    def compute_batch_gradients(self, x: Array, cotangents: Array, of_weights: bool) -> Iterator[list[Array]]:
        """Yield the gradients of Re sum(conj(c) * apply_batch(x)) for each c in `cotangents`, after one forward pass.

        `cotangents` is (count, batch, channels_out, *out_shape). `of_weights` is as in `compute_gradients`.
        """
        batch = torch.tensor(x, device=self.device, requires_grad=True)
        out_shape = None if cotangents.shape[3:] == x.shape[2:] else cotangents.shape[3:]
        with torch.enable_grad():
            output = self._run_forward(batch, out_shape)
        inputs = list_trainable_parameters(self.module) if of_weights else [batch]
        for index, cotangent in enumerate(cotangents, 1):
            gradients = torch.autograd.grad(
                output,
                inputs,
                torch.tensor(cotangent, device=self.device),
                retain_graph=index < len(cotangents),
                materialize_grads=True,
            )
            yield [gradient.numpy(force=True) for gradient in gradients]

    def project_gradients(self, gradients: list[Array]) -> float:
        """Return the real inner product of `gradients` with the trainable parameters."""
        pairs = zip(gradients, list_trainable_parameters(self.module), strict=True)
        return sum(np.vdot(gradient.astype(complex), weight.numpy(force=True)).real for gradient, weight in pairs)

    def _run_forward(self, x: Tensor, out_shape: Shape | None) -> Tensor:
        snapshot = TensorSnapshot(x)
        output = self.forward(self.module, x, out_shape)
        if snapshot.is_modified():
            raise ViolationError("the forward pass wrote into its input tensor", Cause.INPUT_CHANGED)
        _validate_output(output, x)
        return output

    def _require_independent_samples(self, x: Array, output: Array, out_shape: Shape | None) -> None:
        """Raise ViolationError if `output`, the output for `x` alone, changes with another sample in the batch."""

        def apply_after_noise(seed: int) -> Array:
            noise = np.random.default_rng(seed).uniform(-1, 1, x.shape) * sup(x)
            return self.apply_batch(np.stack([noise.astype(x.dtype), x]), out_shape).copy()

        noise_output, batched_output = apply_after_noise(0)
        if batched_output.shape != output.shape:
            message = f"a sample's output has shape {output.shape} alone, and {batched_output.shape} in a batch of 2"
            raise ViolationError(message, Cause.BATCH)
        tolerance = _LEAK_FRACTION * sup(noise_output - batched_output) + _LEAK_ROUNDING * sup(output)
        if sup(batched_output - output) <= tolerance:
            return
        change = sup(apply_after_noise(1)[1] - batched_output)
        if change > tolerance and np.array_equal(apply_after_noise(0)[1], batched_output):  # else the module is random
            message = f"the output of sample 1 in a batch of 2 changes by {change:.3g} when sample 0 is replaced"
            raise ViolationError(message, Cause.BATCH)


def list_trainable_parameters(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def _validate_output(output: object, x: Tensor) -> None:
    """Raise ViolationError for a property of `output` that indexing it and converting it to NumPy would hide."""
    if not isinstance(output, Tensor):
        raise ViolationError(f"the output has type {type(output).__name__}, expected a Tensor", Cause.MALFORMED)
    if output.shape[:1] != x.shape[:1]:
        message = f"the output has shape {tuple(output.shape)}, expected a first axis of the batch size {len(x)}"
        raise ViolationError(message, Cause.MALFORMED if len(x) == 1 else Cause.BATCH)
    if output.device != x.device:
        raise ViolationError(f"the output is on {output.device}, but the input is on {x.device}", Cause.MALFORMED)
    if output.dtype != x.dtype and (output.is_floating_point() or output.is_complex()):
        bit_count = torch.finfo(output.dtype).bits
        if bit_count < 32 or bit_count > torch.finfo(x.dtype).bits:  # the claims measure a narrowing to float32
            message = f"the output has dtype {output.dtype}, but the input has {x.dtype}"
            raise ViolationError(message, Cause.PRECISION if bit_count < 32 else Cause.MALFORMED)
