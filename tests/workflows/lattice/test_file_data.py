"""The axes of the arrays that `fnocheck train lattice --data` reads."""

import re

import numpy as np
import pytest
import torch

from fnocheck import impl
from fnocheck.impl.data.axes import parse_axes
from fnocheck.impl.data.pairs import Selection, open_pairs
from fnocheck.workflows.lattice.training import LatticeRun
from fnocheck.workflows.run_files import CHECKPOINT


@pytest.fixture
def arrange_shapes(tmp_path):
    def read_shapes(a_shape, u_shape, axes=None, is_lattice=False, stored_grid_shape=None):
        np.savez(tmp_path / "data.npz", a=np.zeros((5, *a_shape)), u=np.zeros((5, *u_shape)))
        pairs = open_pairs(
            tmp_path / "data.npz", Selection(axes=axes and parse_axes(axes)), is_lattice, stored_grid_shape
        )
        return [field.shape[1:] for field in pairs.read(torch.arange(2))]

    return read_shapes


@pytest.mark.parametrize(
    ("a_shape", "u_shape", "is_lattice"),
    [
        ((1, 64), (1, 64), False),
        ((3, 64), (3, 64), False),
        ((1, 4, 5), (1, 4, 5), False),
        ((2, 16, 16), (2, 16, 16), False),
        ((16, 16), (1, 16), False),
        ((10, 16, 16), (8, 16, 16), False),
        ((1, 8, 8, 8), (3, 8, 8, 8), False),
        ((16, 16), (16, 16), True),
        ((8, 64), (8, 64), True),
    ],
)
def test_channel_first_arrays_are_unchanged(a_shape, u_shape, is_lattice, arrange_shapes):
    assert arrange_shapes(a_shape, u_shape, is_lattice=is_lattice) == [a_shape, u_shape]


@pytest.mark.parametrize(
    ("a_shape", "u_shape", "options", "expected"),
    [
        ((16, 32), (16, 32), {}, [(1, 16, 32), (1, 16, 32)]),
        ((8, 8, 8), (8, 8, 8), {}, [(1, 8, 8, 8), (1, 8, 8, 8)]),
        ((16,), (17, 16), {}, [(1, 16), (17, 16)]),
        ((16,), (3, 16, 2), {"axes": "sample,time,x,channel"}, [(1, 16), (6, 16)]),
        ((64,), (64,), {}, [(1, 64), (1, 64)]),
        ((64,), (64,), {"is_lattice": True}, [(1, 64), (1, 64)]),
        ((64, 1), (64, 1), {}, [(1, 64), (1, 64)]),
        ((64, 1), (64, 1), {"is_lattice": True}, [(1, 64), (1, 64)]),
        ((16, 16, 1), (16, 16, 1), {}, [(1, 16, 16), (1, 16, 16)]),
        ((1, 64, 1), (1, 64, 1), {}, [(1, 64), (1, 64)]),
        ((2, 16, 16), (1, 16, 16, 1), {}, [(2, 16, 16), (1, 16, 16)]),
        ((16, 16, 1), (16, 16), {}, [(1, 16, 16), (1, 16, 16)]),
        ((16, 16), (1, 16, 16), {}, [(1, 16, 16), (1, 16, 16)]),
        ((16, 12, 3), (16, 12), {}, [(3, 16, 12), (1, 16, 12)]),
        ((16, 16, 3), (16, 16, 2), {}, [(3, 16, 16), (2, 16, 16)]),
        ((16, 12), (16, 12), {"axes": "sample,x,y"}, [(1, 16, 12), (1, 16, 12)]),
        ((16, 12, 1), (16, 12), {"axes": "sample,x,y"}, [(1, 16, 12), (1, 16, 12)]),
        ((16, 12), (16, 12), {"axes": "sample,x,channel"}, [(12, 16), (12, 16)]),
        ((16, 12), (16, 12), {"stored_grid_shape": [12]}, [(16, 12), (16, 12)]),
    ],
)
def test_other_layouts_become_channel_first(a_shape, u_shape, options, expected, arrange_shapes):
    assert arrange_shapes(a_shape, u_shape, **options) == expected


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8, 32), {}, "--axes sample,channel,x for 8 -> 8 channels on 32 points (1-D)"),
        ((8, 32), {}, "--axes sample,x,y for 1 -> 1 channels on 8 x 32 points (2-D)"),
        ((4, 4, 4), {}, "--axes sample,x,y,z for 1 -> 1 channels on 4 x 4 x 4 points (3-D)"),
        ((16, 16), {"axes": "channel,x,y"}, "--axes must name a sample axis"),
        ((16, 16), {"axes": "sample,x"}, "names 2 axes, but a has 3"),
        ((16, 16), {"axes": "sample,x,y", "is_lattice": True}, "must name one spatial axis"),
        ((), {}, "expected (sample, channel, *grid)"),
    ],
)
def test_ambiguous_or_inconsistent_axes_are_rejected(shape, options, message, arrange_shapes):
    with pytest.raises(ValueError, match=re.escape(message)):
        arrange_shapes(shape, shape, **options)


@pytest.mark.parametrize("u_shape", [(15, 16), (16, 15), (8, 8)])
@pytest.mark.parametrize("axes", [None, "sample,x,y"])
def test_grids_of_different_sizes_are_rejected(u_shape, axes, arrange_shapes):
    with pytest.raises(ValueError, match=re.escape(f"a has shape (5, 16, 16) and u has shape {(5, *u_shape)}")):
        arrange_shapes((16, 16), u_shape, axes)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"u": np.ones((5, 1, 8))}, "the same number of samples"),
        ({"u": np.zeros((4, 1, 8))}, "u is 0 in all 2 training samples"),
        ({"u": np.full((4, 1, 8), 1e-30)}, "rescale u"),
        ({"z": np.linspace(0, 1, 8)}, "z must be a lattice's generating vector of integers"),
        ({"a": np.ones((4, 1, 4)), "u": np.ones((4, 1, 4))}, "lower --bound, or pass --axes"),
    ],
)
def test_invalid_data_are_rejected_before_training(arrays, message, tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, **{"a": np.ones((4, 1, 8)), "u": np.ones((4, 1, 8))} | arrays)
    with pytest.raises(ValueError, match=re.escape(message)):
        LatticeRun.start(tmp_path / "run", {"data": str(path), "bound": "9"}, "cpu", overwrite=False)


def test_the_command_needs_axes_for_an_ambiguous_array_and_resumes_without_them(run_cli, tmp_path):
    a = np.random.default_rng(0).normal(size=(10, 8, 9))
    np.savez(tmp_path / "data.npz", a=a, u=np.roll(a, 1, 1))
    arguments = ["train", "lattice", "--data", "data.npz", "--widths", "1,1", "--epochs", "2", "--out", "run"]
    result = run_cli(*arguments, cwd=tmp_path)
    assert (result.returncode, "--axes sample,x,y" in result.stderr, (tmp_path / "run").exists()) == (2, True, False)
    assert run_cli(*arguments, "--axes", "sample,x,y", "--stop-after", "1", cwd=tmp_path).returncode == 0
    assert "1 -> 1 channels on 8 x 9 points" in run_cli(*arguments, "--resume", cwd=tmp_path).stdout
    assert impl.load_lattice(tmp_path / "run" / CHECKPOINT).spectrum.points == impl.Grid([8, 9])


def test_resuming_in_another_working_directory_asks_for_the_data_path(run_cli, tmp_path):
    field = np.random.default_rng(0).normal(size=(5, 8))
    np.savez(tmp_path / "pairs.npz", a=field, u=field)
    options = ("--data", "pairs.npz", "--epochs", 2, "--stop-after", 1, "--widths", "2,2", "--out", "run")
    assert run_cli("train", "lattice", *options, cwd=tmp_path).returncode == 0
    resume = ("train", "lattice", "--resume", "--out", ".")
    result = run_cli(*resume, cwd=tmp_path / "run")
    assert result.returncode == 2
    assert "trained on pairs.npz, which does not exist; pass its current path with --data" in result.stderr
    assert "epoch 2/2" in run_cli(*resume, "--data", "../pairs.npz", cwd=tmp_path / "run").stdout
