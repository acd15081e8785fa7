"""A layer on a hyperbolic cross in NumPy. Modes that a grid does not resolve are added to the bins of their aliases."""

from collections.abc import Callable
from itertools import product

import numpy as np

from fnocheck.core.arrays import Array, Shape


class Subject:
    dtype = "float64"

    def mode_window(self, modes: Array, n_modes: Shape) -> Array:
        return np.asarray(np.maximum(1, np.abs(modes)).prod(axis=1) <= min(n_modes))

    def spectral_layer(
        self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool, seed: int
    ) -> Callable[..., Array]:
        if len(n_modes) != 2:
            raise NotImplementedError("only d = 2")
        bound = min(n_modes)
        candidates = product(range(-bound, bound + 1), repeat=2)
        modes = np.array([(j, k) for j, k in candidates if max(1, abs(j)) * max(1, abs(k)) <= bound])
        weights = np.random.default_rng(seed).normal(size=(len(modes), channels_out, channels_in, 2)) @ [1, 1j]

        def apply_layer(x: Array, out_shape: Shape | None = None) -> Array:
            shape = out_shape or x.shape[1:]
            coefficients = np.fft.fft2(x, norm="forward")[:, *(modes % x.shape[1:]).T]
            spectrum = np.zeros((*shape, channels_out), complex)
            np.add.at(spectrum, tuple((modes % shape).T), np.einsum("koi,ik->ko", weights, coefficients))
            output = np.fft.ifft2(np.moveaxis(spectrum, -1, 0), norm="forward")
            return output if complex_data else output.real

        return apply_layer
