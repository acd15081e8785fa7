"""The real FNO of the row grid-step in JAX: `rfftn`, and the entire Adam step under `jax.jit` with donated buffers."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from torch import Tensor

from fnocheck import impl

jax.config.update("jax_default_matmul_precision", "highest")  # float32; the default on a GPU is TF32


def apply_pointwise(matrix: jax.Array, field: jax.Array) -> jax.Array:
    return jnp.einsum("oi,bi...->bo...", matrix, field)


def apply_spectral_convolution(kernel: jax.Array, field: jax.Array) -> jax.Array:
    """`kernel` is (2, *modes, channels out, channels in), with the modes in the order of `rfftn`."""
    grid = field.shape[2:]
    axes = tuple(range(2, field.ndim))
    bound = kernel.shape[-3] - 1
    spectrum = jnp.fft.rfftn(field, axes=axes)[..., : bound + 1]
    for axis in axes[:-1]:
        nonnegative, _, negative = jnp.split(spectrum, [bound + 1, field.shape[axis] - bound], axis)
        spectrum = jnp.concatenate([nonnegative, negative], axis)
    spectrum = jnp.einsum("...oi,bi...->bo...", jax.lax.complex(kernel[0], kernel[1]), spectrum)
    for axis in axes[:-1]:
        nonnegative, negative = jnp.split(spectrum, [bound + 1], axis)
        padding = [(0, (field.shape[axis] - 2 * bound - 1) * (index == axis)) for index in range(field.ndim)]
        spectrum = jnp.concatenate([jnp.pad(nonnegative, padding), negative], axis)
    return jnp.fft.irfftn(spectrum, grid, axes)


def apply_model(weights: dict, inputs: jax.Array) -> jax.Array:
    field = apply_pointwise(weights["lifting"], inputs)
    for kernel, local, bias in weights["layers"]:
        field = apply_spectral_convolution(kernel, field) + apply_pointwise(local, field) + bias
        field = jax.nn.gelu(field, approximate=False)
    return apply_pointwise(weights["projection"], field)


def convert_weights(model: impl.LatticeFNO, bound: int) -> dict:
    """Return the weights of `model`, whose index set is the box of `bound`, as NumPy arrays."""
    dim = model.spectrum.points.dim
    layers = []
    for layer in model.layers:
        matrices = layer.kernel.get_matrices().numpy(force=True)
        matrices = matrices.reshape(*[2 * bound + 1] * dim, *matrices.shape[1:])
        matrices = np.fft.ifftshift(matrices, axes=range(dim))[..., : bound + 1, :, :]
        bias = layer.bias.numpy(force=True).reshape(-1, *[1] * dim)
        layers.append((np.stack([matrices.real, matrices.imag]), layer.local.numpy(force=True), bias))
    return {
        "lifting": model.lifting.matrices[0].numpy(force=True),
        "layers": layers,
        "projection": model.projection.matrices[0].numpy(force=True),
    }


class JaxStep:
    """A call launches one Adam step from the weights of `model`, on the device of `inputs`.

    Attributes:
        peak_bytes: XLA's temporary buffers for a step, plus Adam's state.
    """

    def __init__(
        self, model: impl.LatticeFNO, bound: int, inputs: Tensor, targets: Tensor, learning_rate: float
    ) -> None:
        device = jax.devices(inputs.device.type)[inputs.device.index or 0]
        optimizer = optax.adam(learning_rate)

        @partial(jax.jit, donate_argnums=(0, 1))
        def run_step(weights: dict, state: optax.OptState, inputs: jax.Array, targets: jax.Array) -> tuple:
            def compute_loss(weights: dict) -> jax.Array:
                return jnp.square(apply_model(weights, inputs) - targets).mean()

            loss, gradients = jax.value_and_grad(compute_loss)(weights)
            updates, state = optimizer.update(gradients, state)
            return optax.apply_updates(weights, updates), state, loss

        # The copy keeps the donated buffers apart from torch's memory.
        self.weights = jax.device_put(jax.tree.map(np.copy, convert_weights(model, bound)), device)
        self.state = jax.device_put(optimizer.init(self.weights), device)
        self.data = jax.device_put((inputs.numpy(force=True), targets.numpy(force=True)), device)
        self.run_step = run_step.lower(self.weights, self.state, *self.data).compile()
        state_bytes = sum(array.nbytes for array in jax.tree.leaves(self.state))
        self.peak_bytes = self.run_step.memory_analysis().temp_size_in_bytes + state_bytes

    def compute_output(self) -> np.ndarray:
        return np.array(jax.jit(apply_model)(self.weights, self.data[0]))

    def __call__(self) -> jax.Array:
        self.weights, self.state, loss = self.run_step(self.weights, self.state, *self.data)
        return loss
