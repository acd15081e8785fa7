"""A 2-D FNO as the target of `fnocheck check examples/my_model.py:build`. It has 2.4 million parameters."""

import torch
from torch import nn
from torch.nn import functional


class SpectralConv(nn.Module):
    """Keeps the modes -mode_count..mode_count-1 of the first spatial axis, and 0..mode_count-1 of the second."""

    def __init__(self, width, mode_count):
        super().__init__()
        self.mode_count = mode_count
        self.weight = nn.Parameter(torch.randn(2, width, width, mode_count, mode_count, dtype=torch.cfloat) / width)

    def forward(self, x):
        count, grid = self.mode_count, x.shape[2:]
        if min(grid) < 2 * count:
            raise ValueError(f"the grid must have at least {2 * count} points on each axis, got {tuple(grid)}")
        spectrum = torch.fft.rfft2(x)
        mixed = torch.zeros_like(spectrum)
        for rows, weight in zip((slice(count), slice(-count, None)), self.weight, strict=True):
            mixed[:, :, rows, :count] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, rows, :count], weight)
        return torch.fft.irfft2(mixed, grid)


class Fno(nn.Module):
    """Appends the coordinates to the input's channels, and pads each axis by an eighth."""

    def __init__(self, width=32, mode_count=12, depth=4):
        super().__init__()
        self.lifting = nn.Conv2d(3, width, 1)
        self.convs = nn.ModuleList(SpectralConv(width, mode_count) for _ in range(depth))
        self.skips = nn.ModuleList(nn.Conv2d(width, width, 1) for _ in range(depth))
        self.projection = nn.Sequential(nn.Conv2d(width, 128, 1), nn.GELU(), nn.Conv2d(128, 1, 1))

    def forward(self, x):
        batch_size, _, height, width = x.shape
        nodes = [torch.arange(size, dtype=x.dtype, device=x.device) / size for size in (height, width)]
        coordinates = torch.stack(torch.meshgrid(*nodes, indexing="ij")).expand(batch_size, -1, -1, -1)
        x = functional.pad(self.lifting(torch.cat([x, coordinates], 1)), (0, width // 8, 0, height // 8))
        for conv, skip in zip(self.convs, self.skips, strict=True):
            x = functional.gelu(conv(x) + skip(x))
        return self.projection(x[:, :, :height, :width])


def build():
    return Fno(), torch.randn(2, 1, 64, 64)
