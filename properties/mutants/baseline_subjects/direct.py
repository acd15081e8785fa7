"""A minimal subject: direct sums in NumPy, no optional method, and one unsupported kind of case."""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np

from fnocheck.core.arrays import Array, Shape


class Subject:
    dtype = "float64"

    def spectral_layer(
        self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool, seed: int
    ) -> Callable[..., Array]:
        if len(n_modes) == 3 and complex_data:
            raise NotImplementedError("complex data need d <= 2")
        modes = np.array(list(product(*(range(1 - (count + 1) // 2, count // 2 + 1) for count in n_modes))))
        weights = np.random.default_rng(seed).normal(size=(len(modes), channels_out, channels_in, 2)) @ [1, 1j]

        @cache
        def build_waves(grid: Shape) -> Array:
            """Return e_k for each mode at each point, (modes, points)."""
            return np.asarray(np.exp(2j * np.pi * (modes / grid) @ np.indices(grid).reshape(len(grid), -1)))

        def apply_layer(x: Array, out_shape: Shape | None = None) -> Array:
            input_waves = build_waves(x.shape[1:])
            coefficients = x.reshape(channels_in, -1) @ input_waves.conj().T / x[0].size
            output_waves = build_waves(out_shape) if out_shape else input_waves
            output = np.einsum("koi,ik->ok", weights, coefficients) @ output_waves
            output = output.reshape(channels_out, *(out_shape or x.shape[1:]))
            return np.asarray(output if complex_data else output.real)

        return apply_layer

    def lattice_conv(self, x: Array, z: Array, modes: Array, weights: Array) -> Array:
        size = x.shape[1]
        points = np.outer(np.arange(size), z) % size / size
        waves = np.exp(2j * np.pi * modes @ points.T)
        return np.asarray(np.einsum("koi,ik->ok", weights, x @ waves.conj().T / size) @ waves)
