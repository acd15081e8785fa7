"""A corrupt checkpoint, or a run that is too large, raises an error that names the cause."""

import json
import math
import re
import resource
import shutil

import pytest
import safetensors.torch
import torch

from fnocheck import impl
from fnocheck.workflows.lattice.training import LatticeRun
from fnocheck.workflows.picard.training import PicardRun
from fnocheck.workflows.run_files import CHECKPOINT

RUN_TYPES = {
    "picard": (PicardRun, {"samples": 8, "points": 16, "epochs": 2}),
    "lattice": (LatticeRun, {"dim": 1, "points": 16, "samples": 4, "test_samples": 4, "epochs": 2}),
}


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    for name, (run_class, options) in RUN_TYPES.items():
        list(run_class.start(directory / name, options, "cpu", overwrite=False).run_epochs(1))
    return directory


def copy_with_changes(source, directory, changes):
    """Copy the run `source`, and return the path of its checkpoint after `changes`.

    A callable value transforms the tensors whose names end in its key. Any other value sets a configuration field.
    """
    path = shutil.copytree(source, directory / "run") / CHECKPOINT
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = safetensors.torch.load(path.read_bytes())
    config = json.loads(metadata["config"])
    for key, value in changes.items():
        if callable(value):
            tensors |= {name: value(tensor).clone() for name, tensor in tensors.items() if name.endswith(key)}
        else:
            outer, _, inner = key.rpartition(".")
            (config[outer] if outer else config)[inner] = value
    safetensors.torch.save_file(tensors, path, metadata | {"config": json.dumps(config)})
    return path


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("picard", {"exp_avg": lambda moment: moment[:1]}, "state for nonlinearity.angles does not fit"),
        ("picard", {"step": lambda step: -step}, "does not fit"),
        ("picard", {"angles": lambda angles: angles * math.nan}, "angles is not finite"),
        ("picard", {"angles": lambda angles: angles.half()}, "must be float32, float64 or int64, got torch.float16"),
        ("picard", {"pieces": 2**20}, "do not fit their configuration: it needs 1048576"),
        ("picard", {"origin.training": 10**6}, "has 1000000 training samples"),
        ("picard", {"origin.training": 0}, "has 0 training samples"),
        ("picard", {"origin.independent": 0}, "does not describe its data"),
        ("picard", {"steps": 2**20, "depth": 2**20}, "above the limit"),
        ("lattice", {"widths": [16000] * 3}, "do not fit their configuration"),
        ("lattice", {"lifting_widths": [2**16] * 2}, "do not fit their configuration"),
        ("lattice", {"modes": [[1, 2], [1]]}, "the modes differ in dimension"),
        ("lattice", {"modes": [[10**30]]}, "has a bad configuration"),
        ("lattice", {"basis0": lambda basis: basis[:1]}, "does not fit"),
        ("lattice", {"schedule.optimiser": "adam"}, "does not fit"),
        ("lattice", {"history": lambda history: history[None]}, "cannot resume"),
    ],
)
def test_resume_rejects_an_inconsistent_checkpoint(model, changes, message, runs_directory, tmp_path):
    path = copy_with_changes(runs_directory / model, tmp_path, changes)
    with pytest.raises(ValueError, match=message):
        RUN_TYPES[model][0].resume(path.parent, {}, "cpu")


def test_certify_rejects_too_many_points(runs_directory, run_cli, tmp_path):
    result = run_cli("lattice", "certify", copy_with_changes(runs_directory / "lattice", tmp_path, {"shape": [2**31]}))
    assert (result.returncode, "the number of the model's points" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("picard", {"steps": 3000}, "--steps: Input should be less than or equal to 2048"),
        ("lattice", {"lifting_widths": (2**16,) * 4}, "the number of weights"),
        ("lattice", {"points": 2**17, "samples": 64, "batch": 64, "lifting_widths": (2048,)}, "the sum of the widths"),
    ],
)
def test_sizes_above_a_limit_are_rejected_before_training(model, options, message, tmp_path):
    run_class, base_options = RUN_TYPES[model]
    with pytest.raises(ValueError, match=message):
        run_class.start(tmp_path / "out", base_options | options, "cpu", overwrite=False)


def test_failed_allocation_prints_a_single_line(run_cli_process, tmp_path):
    sizes = ["--dim", 1, "--points", 16, "--samples", 4, "--test-samples", 4, "--widths", "16000,16000"]
    result = run_cli_process(
        *("train", "lattice", "--device", "cpu", *sizes),
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32)),
    )
    assert result.returncode == 2
    assert re.fullmatch(r"Error: there is not enough memory for these sizes\. .*14336000000 bytes.*\n", result.stderr)


def test_non_finite_gradient_raises_arithmetic_error():
    weight = torch.nn.ParameterList([torch.ones(2)])
    schedule = impl.Schedule(epochs=1, batch=1, learning_rate=1, optimiser="soap")
    with pytest.raises(ArithmeticError, match="the gradient is not finite in step 1"):
        impl.Trainer(weight, lambda sample_indices: weight[0].sum() * math.inf, 1, schedule).run_epoch()


def test_device_file_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="not a regular file"):
        LatticeRun.start(tmp_path, {"data": "/dev/zero"}, "cpu", overwrite=False)
