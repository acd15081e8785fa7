"""Small FNOs in each style of JAX. Each `build_*` function returns `(model, example_input)`."""

import functools

import equinox as eqx
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

WIDTH = 3
MODE_COUNT = 3


def draw_array(seed, *shape):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape, np.float32) / 2)


def convolve(x, weight):
    """Apply `weight`, (2, 2 MODE_COUNT, MODE_COUNT, in, out), to `x`, (..., height, width, in)."""
    grid = x.shape[-3:-1]
    if min(grid) < 2 * MODE_COUNT:
        raise ValueError(f"the grid must have at least {2 * MODE_COUNT} points on each axis, got {grid}")
    spectrum = jnp.fft.rfft2(x, axes=(-3, -2))
    result = jnp.zeros_like(spectrum)
    for rows in (slice(MODE_COUNT), slice(-MODE_COUNT, None)):
        window = (..., rows, slice(MODE_COUNT), slice(None))
        result = result.at[window].set(
            jnp.einsum("...xyi,xyio->...xyo", spectrum[window], weight[0, rows] + 1j * weight[1, rows])
        )
    return jnp.fft.irfft2(result, grid, axes=(-3, -2))


WEIGHT_SHAPE = (2, 2 * MODE_COUNT, MODE_COUNT, WIDTH, WIDTH)


def build_function(convolve=convolve):
    parameters = {"spectral": draw_array(0, *WEIGHT_SHAPE), "skip": draw_array(1, WIDTH, WIDTH)}

    def apply_model(x):
        return jax.nn.gelu(convolve(x, parameters["spectral"]) + x @ parameters["skip"])

    return jax.jit(apply_model), draw_array(2, 2, 8, 8, WIDTH)


class EquinoxConv(eqx.Module):
    weight: jax.Array

    def __call__(self, x):
        return jnp.moveaxis(convolve(jnp.moveaxis(x, 0, -1), self.weight), -1, 0)


class EquinoxFno(eqx.Module):
    lifting: eqx.nn.Conv
    convs: list
    dropout: eqx.nn.Dropout

    def __call__(self, x):
        x = self.lifting(x)
        for conv in self.convs:
            x = self.dropout(jax.nn.relu(conv(x) + x))
        return x


def build_equinox(conv_class=EquinoxConv):
    convs = [EquinoxConv(draw_array(0, *WEIGHT_SHAPE)), conv_class(draw_array(1, *WEIGHT_SHAPE))]
    lifting = eqx.nn.Conv2d(2, WIDTH, 1, key=jax.random.key(0))
    return EquinoxFno(lifting, convs, eqx.nn.Dropout()), draw_array(2, 2, 8, 8)


class LinenConv(linen.Module):
    @linen.compact
    def __call__(self, x):
        return convolve(x, self.param("weight", lambda key: draw_array(0, *WEIGHT_SHAPE)))


class LinenFno(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.Dense(WIDTH, kernel_init=lambda key, shape, dtype: draw_array(1, *shape))(x)
        return linen.BatchNorm(use_running_average=True)(jnp.tanh(LinenConv(name="spectral")(x) + x))


@functools.cache
def initialise_linen():
    example = draw_array(2, 2, 8, 8, 1)
    return LinenFno(), jax.jit(LinenFno().init)(jax.random.key(0), example), example


def build_linen_bound():
    module, variables, example = initialise_linen()
    return module.bind(variables), example


def build_linen_partial():
    module, variables, example = initialise_linen()
    return functools.partial(module.apply, variables), example


def build_linen_apply():
    module, variables, example = initialise_linen()
    return module.apply, (variables, example)


class NnxConv(nnx.Module):
    def __init__(self, seed):
        self.weight = nnx.Param(draw_array(seed, *WEIGHT_SHAPE))

    def __call__(self, x):
        return convolve(x, self.weight[...])


class NnxFno(nnx.Module):
    def __init__(self):
        self.convs = nnx.List([NnxConv(0), NnxConv(1)])
        self.norm = nnx.BatchNorm(WIDTH, rngs=nnx.Rngs(0))
        self.dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(0))

    def __call__(self, x):
        for conv in self.convs:
            x = jax.nn.silu(conv(x) + x)
        return self.dropout(self.norm(x))


def build_nnx():
    return NnxFno(), draw_array(2, 2, 8, 8, WIDTH)
