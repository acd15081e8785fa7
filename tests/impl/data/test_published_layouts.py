"""The layouts of PDEBench, The Well and the original FNO files are read without options."""

import numpy as np
import pytest
import scipy.io
import torch

from fnocheck.impl.data.arrays import read_arrays
from fnocheck.impl.data.pairs import Selection, open_pairs
from fnocheck.impl.data.picard_files import read_picard_file
from fnocheck.impl.data.trajectories import arrange_trajectories

h5py = pytest.importorskip("h5py")

STATE = np.random.default_rng(0).normal(size=(3, 4, 5, 6, 2)).astype(np.float32)
"""(sample, time, x, y, channel)"""

FIRST, SECOND = np.moveaxis(STATE, -1, 0)
COORDINATES = {"x-coordinate": np.arange(5) / 2, "y-coordinate": np.arange(6) / 4, "t-coordinate": np.arange(5) / 8}


def write_file(directory, arrays, attributes=()):
    with h5py.File(directory / "data.hdf5", "w") as file:
        file.update(arrays)
        for name, values in dict(attributes).items():
            file[name].attrs.update(values)
    return directory / "data.hdf5"


def create_groups(state):
    grid = {f"grid/{key[0]}": values[: 4 if key[0] == "t" else None] for key, values in COORDINATES.items()}
    return {f"{index:04}/{key}": values for index in range(3) for key, values in {"data": state[index], **grid}.items()}


def write_well(directory):
    arrays = {
        "dimensions/time": np.arange(4) / 8,
        "dimensions/r": COORDINATES["x-coordinate"],
        "dimensions/theta": COORDINATES["y-coordinate"],
        "scalars/viscosity": np.arange(3.0),
        "scalars/gravity": 9.8,
        "t0_fields/density": -FIRST,
        "t0_fields/depth": SECOND[0, 0, 0],
        "t1_fields/velocity": STATE,
    }
    varying = {"sample_varying": True, "time_varying": True, "dim_varying": [True, True]}
    attributes = {
        "dimensions": {"spatial_dims": ["r", "theta"]},
        "scalars/viscosity": {"sample_varying": True, "time_varying": False},
        "t0_fields": {"field_names": ["depth", "density"]},
        "t0_fields/density": varying,
        "t0_fields/depth": {"sample_varying": False, "time_varying": False, "dim_varying": [False, True]},
        "t1_fields/velocity": varying,
    }
    return write_file(directory, arrays, attributes)


def assert_time_steps(path, states, parameters=(), input_key=None):
    """Check the pair 5, which is the step from the time 2 of the sample 1."""
    pairs = open_pairs(path, Selection(input_key))
    a, u = pairs.read(torch.tensor([5]))
    assert len(pairs) == 9
    np.testing.assert_array_equal(a[0], [*(state[1, 2] for state in states), *parameters])
    np.testing.assert_array_equal(u[0], [state[1, 3] for state in states])


@pytest.mark.parametrize(
    ("arrays", "states", "parameters"),
    [
        ({"tensor": FIRST[..., 0]} | COORDINATES, [FIRST[..., 0]], []),
        ({"Vx": SECOND, "density": FIRST, "pressure": -FIRST} | COORDINATES, [FIRST, -FIRST, SECOND], []),
        (create_groups(STATE), [FIRST, SECOND], []),
        (
            {"velocity": STATE, "particles": -STATE[..., :1], "force": STATE[:, 0], "t": np.ones((3, 4))},
            [FIRST, SECOND, -FIRST],
            [FIRST[1, 0], SECOND[1, 0]],
        ),
    ],
    ids=["scalar", "compressible", "groups", "incompressible"],
)
def test_pdebench_trajectories_become_time_steps(arrays, states, parameters, tmp_path):
    assert_time_steps(write_file(tmp_path, arrays), states, parameters)


def test_pdebench_darcy_flow_maps_nu_to_tensor(tmp_path):
    a, u = open_pairs(write_file(tmp_path, {"nu": FIRST[:, 0], "tensor": SECOND[:, :1]})).read(torch.arange(3))
    np.testing.assert_array_equal([a, u], [FIRST[:, :1], SECOND[:, :1]])


def test_well_fields_become_channels(tmp_path):
    path = write_well(tmp_path)
    assert_time_steps(path, [-FIRST, FIRST, SECOND], [np.tile(SECOND[0, 0, 0], (5, 1)), np.ones((5, 6))])
    assert_time_steps(path, [FIRST, SECOND], input_key="velocity")
    with pytest.raises(ValueError, match=r"one species.*--input-key"):
        read_picard_file(path)


@pytest.mark.parametrize("layout", ["tensor", "groups", "well"])
def test_picard_trajectories_have_their_times_and_spacings(layout, tmp_path):
    arrays = {"tensor": -FIRST} | COORDINATES if layout == "tensor" else create_groups(-STATE[..., :1])
    path = write_well(tmp_path) if layout == "well" else write_file(tmp_path, arrays)
    file = read_picard_file(path, input_key="density" if layout == "well" else None)
    data = arrange_trajectories(file.arrays, file.axes)
    assert (data.spacings, data.snapshots.t.tolist()) == ((0.5, 0.25), [0, 0.125, 0.25, 0.375])
    np.testing.assert_array_equal(data.snapshots.u, -FIRST)
    if layout != "well":
        np.testing.assert_array_equal(read_arrays(path, ("u", "t"), ())["u"], -FIRST)


def test_navier_stokes_file_of_the_original_fno(tmp_path):
    path = tmp_path / "data.mat"
    scipy.io.savemat(path, {"a": SECOND[:, 0], "u": np.moveaxis(FIRST, 1, -1), "t": np.arange(4.0)})
    np.testing.assert_array_equal(open_pairs(path).read(torch.arange(3))[1], FIRST)
    assert_time_steps(path, [FIRST], input_key="u")
