"""Shows the faults of PhysicsNeMo 2.3.0 that fnocheck reports, with torch and PhysicsNeMo alone."""

import math

import torch
from physicsnemo.models.fno import FNO
from physicsnemo.nn.module.afno_layers import AFNO2DLayer

torch.manual_seed(0)
torch.set_grad_enabled(False)

# FNO pads by 8 points on every grid, so the interval that its FFT treats as one period depends on the resolution.
model = FNO(in_channels=1, out_channels=1, dimension=1, latent_channels=4, num_fno_modes=4)
sizes = []
model.spec_encoder.spconv_layers[0].register_forward_pre_hook(lambda _, arguments: sizes.append(arguments[0].shape[-1]))
for point_count in (32, 256):
    model(torch.zeros(1, 1, point_count))
    print(f"FNO on {point_count} points: the period is {sizes[-1] / point_count:.3g} times the domain")
assert sizes == [32 + 8, 256 + 8]


def list_mixed_modes(fraction):
    """Return the wavenumbers k, from 0 to 8, for which the AFNO filter responds to cos(2 pi k x) on 16 x 16 points."""
    layer = AFNO2DLayer(hidden_size=16, num_blocks=1, sparsity_threshold=0, hard_thresholding_fraction=fraction)
    offset = layer(torch.zeros(1, 16, 16, 16))
    amplitudes = torch.randn(16)
    modes = []
    for wavenumber in range(9):
        wave = torch.cos(2 * math.pi * wavenumber * torch.arange(16) / 16)
        x = (wave[:, None, None] * amplitudes).expand(1, 16, 16, 16)
        if (layer(x) - x - offset).abs().max() > 1e-4:
            modes.append(wavenumber)
    return modes


# AFNO centres its window on row H / 2 + 1 of a spectrum that it has not shifted, which is near the Nyquist frequency.
modes_by_fraction = {fraction: list_mixed_modes(fraction) for fraction in (1, 0.5)}
print(f"AFNO mixes these modes, by hard_thresholding_fraction: {modes_by_fraction}")
assert modes_by_fraction == {1: [0, 1, 2, 3, 4, 5, 6, 7, 8], 0.5: [4, 5, 6, 7, 8]}
