"""Each finding in neuraloperator 2.0.0's models is reported by a claim, and confirmed with torch alone."""

import pytest
import torch

from fnocheck import CLAIMS, Status, run_claim
from fnocheck.adapters.models.torch_model import TorchModel

models = pytest.importorskip("neuralop.models")


def create_model(name, **options):
    torch.manual_seed(0)
    return getattr(models, name)(in_channels=1, out_channels=1, hidden_channels=4, **options)


def run_law(name, model, size=16):
    return run_claim(CLAIMS[f"model.{name}"], TorchModel(model, torch.randn(2, 1, size, size)))


@torch.no_grad()
def compute_response(layer, mode, size):
    """Return the spectrum of the first output channel for a cosine of `mode` in every input channel."""
    nodes = torch.arange(size) / size
    wave = torch.cos(2 * torch.pi * (mode[0] * nodes[:, None] + mode[1] * nodes)).expand(1, 4, -1, -1)
    return torch.fft.fft2(layer(wave) - layer(0 * wave), norm="forward")[0, 0]


@pytest.mark.parametrize(("name", "options"), [("FNO", {"domain_padding": 0.25}), ("TFNO", {})])
def test_trained_model_moves_the_mean_mode_on_odd_grids(name, options):
    model = create_model(name, n_modes=(8, 8), n_layers=1, **options)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for x in torch.randn(5, 2, 1, 16, 16):
        optimizer.zero_grad()
        (model(x) - x.cumsum(-1)).square().mean().backward()
        optimizer.step()
    assert "mode (0, 0) is mapped to mode (1, 0)" in run_law("diagonal", model).message
    assert {run_law(law, model).status for law in ("window", "channels", "precision", "period")} == {Status.PASS}
    response = compute_response(model.fno_blocks.convs[0], (0, 0), 13).abs()
    assert response[0, 0] < 1e-4 * response[1, 0]


def test_u_shaped_model_misplaces_negative_modes_when_it_upsamples():
    options = {"uno_out_channels": [4, 4], "uno_n_modes": [[6, 6]] * 2, "uno_scalings": [[2, 2], [0.5, 0.5]]}
    model = create_model("UNO", n_layers=2, channel_mlp_skip="linear", horizontal_skips_map={}, **options)
    assert "into mode (-15, 0)" in run_law("resizing", model).message
    response = compute_response(model.fno_blocks[0].convs[0], (-1, 1), 16).abs()
    assert response[-1, 1] < 1e-4 * response[15, 1]
