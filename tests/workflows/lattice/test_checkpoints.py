"""Loading a checkpoint of the lattice FNO, and `fnocheck lattice certify` on any file."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from fnocheck import impl
from fnocheck.impl.training.checkpoint import read_checkpoint, serialize_checkpoint
from fnocheck.workflows.lattice.training import LatticeRun
from fnocheck.workflows.run_files import CHECKPOINT

RELEASED = Path(__file__).parents[2] / "data" / "format1"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Return the checkpoint of a model that was trained on a file, with units far from (0, 1, 1)."""
    directory = tmp_path_factory.mktemp("run")
    a = 5 + 3 * np.random.default_rng(0).normal(size=(10, 1, 8))
    np.savez(directory / "data.npz", a=a, u=100 * a)
    options = {"embedding": "periodic", "data": str(directory / "data.npz"), "widths": (1, 1), "epochs": 1}
    list(LatticeRun.start(directory, options, "cpu", overwrite=False).run_epochs())
    return directory / CHECKPOINT


@pytest.fixture(params=[torch.float32, torch.float64], ids=str)
def default_dtype(request):
    torch.set_default_dtype(request.param)
    yield
    torch.set_default_dtype(torch.float32)


def test_the_state_dict_of_a_trained_model_gives_the_same_function(checkpoint):
    model = impl.load_lattice(checkpoint)
    a = torch.randn(2, 1, 8)
    new_model = impl.LatticeFNO(model.spectrum.modes, impl.Grid([8]), widths=(1, 1))
    new_model.load_state_dict(model.state_dict())
    assert model.units.size > 100
    assert torch.equal(new_model(a), model(a))


@pytest.mark.usefixtures("default_dtype")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_checkpoint_loads_in_its_stored_dtype(dtype, checkpoint, tmp_path):
    config, state = read_checkpoint(checkpoint, impl.LatticeConfig)
    state = {name: value.to(dtype) / 3 if value.dtype == torch.float32 else value for name, value in state.items()}
    (tmp_path / CHECKPOINT).write_bytes(serialize_checkpoint(config, state))
    for name, actual in impl.load_lattice(tmp_path / CHECKPOINT).named_parameters():
        torch.testing.assert_close(actual, state[f"model.{name}"], rtol=0, atol=0)


def test_a_model_trained_on_a_file_is_certified_only_for_a_specified_field(checkpoint, run_cli):
    result = run_cli("lattice", "certify", checkpoint)
    assert result.returncode == 2
    assert all(text in result.stderr for text in ("the bounds do not apply", "--eta", "holds: the activation (gelu)"))
    certificate = json.loads(run_cli("lattice", "certify", checkpoint, "--eta", "0.1", "--json").stdout)
    assert certificate["field"]["eta"] == 0.1
    statuses = {hypothesis["name"]: hypothesis["holds"] for hypothesis in certificate["hypotheses"]}
    assert statuses == {"activation": True, "weights": True, "input": None, "embedding": True, "aliasing": True}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (RELEASED / "picard" / CHECKPOINT, "holds a Picard FNO, from `fnocheck train picard`"),
        (RELEASED / "picard" / "samples.npz", "expected the checkpoint.safetensors"),
        (RELEASED / "picard" / "summary.json", "expected the checkpoint.safetensors"),
        (Path("weights.safetensors"), "expected the checkpoint.safetensors"),
        (Path("weights.pt"), "expected the checkpoint.safetensors"),
    ],
)
def test_certify_names_the_kind_of_a_wrong_file(path, message, run_cli, tmp_path):
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "weights.safetensors")
    torch.save({"weight": torch.ones(1)}, tmp_path / "weights.pt")
    result = run_cli("lattice", "certify", path, cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_load_picard_names_a_lattice_checkpoint(checkpoint):
    with pytest.raises(ValueError, match="holds a Lattice FNO, from `fnocheck train lattice`"):
        impl.load_picard(checkpoint)


def test_a_picard_checkpoint_gives_the_same_function_under_any_default_dtype():
    u = torch.linspace(-1, 1, 7, dtype=torch.float64)
    expected = impl.load_picard(RELEASED / "picard" / CHECKPOINT).nonlinearity(u)
    torch.set_default_dtype(torch.float64)
    try:
        actual = impl.load_picard(RELEASED / "picard" / CHECKPOINT).nonlinearity(u)
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
