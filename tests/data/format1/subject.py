"""A layer that drops the highest mode of an odd grid."""

import numpy as np


class Subject:
    dtype = "float64"

    def spectral_layer(self, n_modes, channels_in, channels_out, complex_data, seed):
        if len(n_modes) > 1 or complex_data:
            raise NotImplementedError("only real data in d = 1")
        weights = np.random.default_rng(seed).normal(size=(channels_out, channels_in, n_modes[0] // 2 + 1, 2)) @ [1, 1j]

        def apply_layer(x, out_shape=None):
            (size,) = out_shape or x.shape[1:]
            mode_count = min(weights.shape[2], (x.shape[1] + 1) // 2 - x.shape[1] % 2)
            spectrum = np.fft.rfft(x, norm="forward")[:, :mode_count]
            return np.fft.irfft(np.einsum("oik,ik->ok", weights[:, :, :mode_count], spectrum), size, norm="forward")

        return apply_layer
