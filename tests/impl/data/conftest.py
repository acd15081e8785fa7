"""Writers of the formats that the readers accept."""

import numpy as np
import pytest
import scipy.io
import torch


def write_hdf5(path, arrays):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.update(arrays)


def write_matlab73(path, arrays):
    with pytest.importorskip("h5py").File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


WRITERS = {
    "stored.npz": lambda path, arrays: np.savez(path, **arrays),
    "compressed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "fortran.npz": lambda path, arrays: np.savez(path, **{key: np.asfortranarray(arrays[key]) for key in arrays}),
    "tensors.pt": lambda path, arrays: torch.save({key: torch.tensor(arrays[key]) for key in arrays}, path),
    "version5.mat": scipy.io.savemat,
    "version73.mat": write_matlab73,
    "arrays.h5": write_hdf5,
}


@pytest.fixture(params=WRITERS)
def write_arrays(request, tmp_path):
    """Return a function that writes its keyword arguments in one of the formats, and returns the path."""

    def write_file(**arrays):
        WRITERS[request.param](tmp_path / request.param, arrays)
        return tmp_path / request.param

    return write_file
