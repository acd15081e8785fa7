"""Shows each fault of neuraloperator 2.0.0 that fnocheck reports, with torch and neuraloperator alone.

By default every weight is 1, so a retained mode must pass unchanged. Each assertion states the wrong result.
"""

import math

import torch
from neuralop.layers.resample import resample
from neuralop.layers.spectral_convolution import SpectralConv
from neuralop.losses.differentiation import FourierDiff
from neuralop.utils import spectrum_2d


def create_layer(n_modes, complex_data=False, dtype=torch.complex64):
    conv = SpectralConv(1, 1, n_modes, complex_data=complex_data, bias=False)
    conv.weight.tensor.data = torch.ones_like(conv.weight.tensor, dtype=dtype)
    return conv.requires_grad_(False)


def create_wave(mode, grid):
    coordinates = torch.meshgrid([torch.arange(side, dtype=torch.float64) / side for side in grid], indexing="ij")
    return torch.exp(2j * math.pi * sum(k * x for k, x in zip(mode, coordinates, strict=True)))[None, None]


def is_close(actual, expected):
    return torch.allclose(actual, expected.to(actual), atol=1e-5)


# On an odd axis the constant 1 becomes cos(2 pi x).
assert is_close(create_layer((2, 2))(torch.ones(1, 1, 3, 4)), create_wave((1, 0), (3, 4)).real)

# For complex data in d = 2 the constant 1 becomes 0, and the mode (0, -4) becomes a constant.
assert is_close(create_layer((4, 4), True)(create_wave((0, 0), (8, 8)).cfloat()), torch.zeros(1))
assert is_close(create_layer((4, 4), True)(create_wave((0, -4), (8, 8)).cfloat()), torch.ones(1))

# For complex data in d = 1, the three retained modes are 0, 1 and 2: the mode -1 is removed, and 2 is retained.
assert is_close(create_layer((3,), True)(create_wave((-1,), (8,)).cfloat()), torch.zeros(1))
assert is_close(create_layer((3,), True)(create_wave((2,), (8,)).cfloat()), create_wave((2,), (8,)))

# From 4 x 4 to 8 x 8 points, the mode (-1, 1) becomes (3, 1).
resized = create_layer((3, 3))(create_wave((-1, 1), (4, 4)).real.float(), output_shape=(8, 8))
assert is_close(resized, create_wave((3, 1), (8, 8)).real)

# With float64 weights and input, the error is that of float32.
x = create_wave((1,), (7,)).real / 3
assert 1e-9 < (create_layer((3,), dtype=torch.complex128)(x) - x).abs().max() < 1e-6

# Module.double() leaves the weights in single precision.
assert create_layer((3,)).double().weight.tensor.dtype == torch.complex64

# With the weight j in row j, the mean has the weight 2. Reducing n_modes from 4 to 3 gives it the weight 1.
layer = create_layer((4, 4))
layer.weight.tensor.mul_(torch.arange(4).view(4, 1))
assert is_close(layer(torch.ones(1, 1, 8, 8)), torch.tensor(2.0))
layer.n_modes = (3, 4)
assert is_close(layer(torch.ones(1, 1, 8, 8)), torch.tensor(1.0))

# Assigning n_modes to itself removes the mode 3.
layer = create_layer((8,))
x = create_wave((3,), (16,)).real.float()
assert is_close(layer(x), x)
layer.n_modes = layer.n_modes
assert is_close(layer(x), torch.zeros(1))

# From 5 to 8 points per axis, the mode (2, 0, 1) becomes (-3, 0, 1).
resampled = resample(create_wave((2, 0, 1), (5, 5, 5)).real, 1.0, [2, 3, 4], (8, 8, 8))
assert is_close(resampled, create_wave((-3, 0, 1), (8, 8, 8)).real)

# In float64, the derivative of a sine has the error of float32.
wave = create_wave((1,), (8,))[0, 0]
assert 1e-9 < (FourierDiff(1, L=1).dx(wave.imag) - 2 * math.pi * wave.real).abs().max() < 1e-6

# The spectrum counts the mode (3, 4), but neither (3, -4) nor (1, 1).
powers = [spectrum_2d(create_wave(mode, (12, 12))[0].real, 12).sum() for mode in ((3, 4), (3, -4), (1, 1))]
assert is_close(torch.stack(powers), torch.tensor([36, 0, 0]))

print("Each fault is confirmed.")
