"""A small, correct 2-D FNO. The mutants and controls of the claims `model.*` each change one piece of its text."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fnocheck.adapters.models.torch_isolation import isolate_random_state
from fnocheck.adapters.models.torch_model import TorchModel

WIDTH = 4
MODE_COUNT = 3


class SpectralConv(nn.Module):
    """Keeps the modes -MODE_COUNT..MODE_COUNT-1 of the first spatial axis, and 0..MODE_COUNT-1 of the second."""

    def __init__(self) -> None:
        super().__init__()
        shape = (WIDTH, WIDTH, MODE_COUNT, MODE_COUNT)
        self.positive_weight = nn.Parameter(torch.randn(shape, dtype=torch.cfloat) / WIDTH)
        self.negative_weight = nn.Parameter(torch.randn(shape, dtype=torch.cfloat) / WIDTH)

    def mix_channels(self, modes: Tensor, weight: Tensor) -> Tensor:
        return torch.einsum("bixy,ioxy->boxy", modes, weight)

    def forward(self, x: Tensor) -> Tensor:
        grid = x.shape[-2:]
        if min(grid) < 2 * MODE_COUNT:
            raise ValueError(f"the grid must have at least {2 * MODE_COUNT} points on each axis, got {tuple(grid)}")
        spectrum = torch.fft.rfft2(x)
        positive = (..., slice(MODE_COUNT), slice(MODE_COUNT))
        negative = (..., slice(-MODE_COUNT, None), slice(MODE_COUNT))
        mixed = spectrum.new_zeros(spectrum.shape)
        mixed[positive] = self.mix_channels(spectrum[positive], self.positive_weight)
        mixed[negative] = self.mix_channels(spectrum[negative], self.negative_weight)
        y: Tensor = torch.fft.irfft2(mixed, s=grid)
        return y


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.spectral = SpectralConv()
        self.skip = nn.Conv2d(WIDTH, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.gelu(self.spectral(x) + self.skip(x))


class Fno(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lifting = nn.Conv2d(2, WIDTH, 1)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.projection = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, field: Tensor) -> Tensor:
        hidden = self.lifting(field)
        for block in self.blocks:
            hidden = block(hidden)
        output: Tensor = self.projection(hidden)
        return output


def build_model() -> tuple[Any, Any]:
    """Return the model and its example, as the target of `fnocheck check` does."""
    with isolate_random_state():
        return Fno(), torch.randn(2, 2, 12, 12)


class Subject(TorchModel):
    def __init__(self) -> None:
        super().__init__(*build_model(), create_model=lambda: build_model()[0])
