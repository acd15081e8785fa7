"""The FNO of `fno.py`, and a correct port of it that has other names, other parameter shapes and no FFT."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fnocheck.adapters.models.pair import ModelPair
from fnocheck.properties.mutants.baseline_subjects import fno

SPECTRAL_SCALE = 1e-2
OUTPUT_BIAS = 10.0
"""The spectral path is weak, and the bias dominates the output, as in many untrained and trained models."""


def create_dft_matrix(modes: Tensor, point_count: int) -> Tensor:
    """Return exp(-2 pi i k j / n) with the shape (modes, points)."""
    return torch.exp(-2j * math.pi / point_count * modes[:, None] * torch.arange(point_count))


class PortedBlock(nn.Module):
    def __init__(self, block: fno.Block) -> None:
        super().__init__()
        weight = torch.cat([block.spectral.negative_weight, block.spectral.positive_weight], 2)
        self.kernel = nn.Parameter(torch.view_as_real(weight.permute(2, 3, 1, 0)).contiguous())
        self.matrix = nn.Parameter(block.skip.weight[:, :, 0, 0].T.clone())
        self.offset = nn.Parameter(block.skip.get_parameter("bias").clone())

    def convolve(self, x: Tensor) -> Tensor:
        _, height, width, _ = x.shape
        rows = create_dft_matrix(torch.arange(-fno.MODE_COUNT, fno.MODE_COUNT), height)
        columns = create_dft_matrix(torch.arange(fno.MODE_COUNT), width)
        spectrum = torch.einsum("km,bmni->bkni", rows, x.to(rows.dtype))
        spectrum = torch.einsum("ln,bkni->bkli", columns, spectrum)
        mixed = torch.einsum("kloi,bkli->bklo", torch.view_as_complex(self.kernel), spectrum)
        multiplicities = torch.tensor([1] + [2] * (fno.MODE_COUNT - 1))[:, None]
        mixed = torch.einsum("km,bklo->bmlo", rows.conj(), mixed * multiplicities)
        return torch.einsum("ln,bmlo->bmno", columns.conj(), mixed).real / (height * width)

    def forward(self, x: Tensor) -> Tensor:
        return functional.gelu(x @ self.matrix + self.offset + self.convolve(x))


class Port(nn.Module):
    def __init__(self, model: fno.Fno) -> None:
        super().__init__()
        self.encoder = model.lifting
        self.layers = nn.Sequential(*map(PortedBlock, model.blocks))  # type: ignore[arg-type]
        self.decoder = model.projection

    def forward(self, field: Tensor) -> Tensor:
        hidden = self.encoder(field).movedim(1, -1)
        output: Tensor = self.decoder(self.layers(hidden).movedim(-1, 1))
        return output


def build_models() -> tuple[nn.Module, nn.Module, Tensor]:
    """Return the reference, the port and the example."""
    model, example = fno.build_model()
    with torch.no_grad():
        model.projection.bias += OUTPUT_BIAS
        for name, parameter in model.named_parameters():
            parameter *= SPECTRAL_SCALE if "spectral" in name else 1
    port = Port(model)
    return model, port, example


class Subject(ModelPair):
    def __init__(self) -> None:
        super().__init__(*build_models())
