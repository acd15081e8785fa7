"""A correct 1-D spectral layer in NumPy. Check it with `fnocheck run --subject my_layer.py:Mine`."""

import numpy as np


class Mine:
    dtype = "float64"

    def spectral_layer(self, n_modes, channels_in, channels_out, complex_data, seed):
        if len(n_modes) > 1 or complex_data:
            raise NotImplementedError("only real data in d = 1")
        weights = np.random.default_rng(seed).normal(size=(channels_out, channels_in, n_modes[0] // 2 + 1, 2)) @ [1, 1j]

        def apply(x, out_shape=None):
            (size,) = out_shape or x.shape[1:]
            spectrum = np.fft.rfft(x, norm="forward")[:, : weights.shape[2]]
            mixed = np.einsum("oik,ik->ok", weights[:, :, : spectrum.shape[1]], spectrum)
            return np.fft.irfft(mixed, size, norm="forward")

        return apply
