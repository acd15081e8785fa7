"""`fnocheck train` locks its directory, replaces only its own files, and preserves a run until it is replaced."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from matplotlib.figure import Figure

from fnocheck import impl
from fnocheck.output import lock_directory
from fnocheck.workflows import distributed, runs
from fnocheck.workflows.run_files import CHECKPOINT, SAMPLES, SUMMARY, open_run_output, serialize_samples

RELEASED = Path(__file__).parents[1] / "data" / "format1"
ARGUMENTS = {
    "lattice": "--dim 1 --points 16 --samples 4 --test-samples 4 --widths 1,1 --epochs 2 --activation relu",
    "picard": "--samples 8 --points 16 --epochs 2 --pieces 4 --depth 2 --steps 2",
}
RELEASED_RUNS = {"lattice": "lattice_soap", "picard": "picard"}


@pytest.fixture
def train(run_cli, tmp_path):
    return lambda model, *flags: run_cli("train", model, *ARGUMENTS[model].split(), "--out", tmp_path, *flags)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def copy_released_run(model, directory):
    shutil.copytree(RELEASED / RELEASED_RUNS[model], directory, dirs_exist_ok=True)


def create_user_content(name):
    """Return a file of the same type as fnocheck's, written with the same library."""
    stream = io.BytesIO()
    if name.endswith(".png"):
        Figure((6, 4)).savefig(stream, format="png")
    elif name == SAMPLES:
        np.savez(stream, u0=[0], x=[0], t=[0], u=[0])
    elif name == SUMMARY:
        stream.write(json.dumps({"format": 1, "epochs": 3, "history": [0.5], "test_error": 0.1}).encode())
    else:
        stream.write(safetensors.torch.save({"weight": torch.ones(2)}, {"format": "pt"}))
    return stream.getvalue()


@pytest.mark.parametrize("flags", [(), ("--overwrite",), ("--resume",)])
@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(
    ("model", "name"),
    [("lattice", name) for name in (CHECKPOINT, SUMMARY, "history.png")]
    + [("picard", name) for name in (CHECKPOINT, SUMMARY, SAMPLES, "rollout.png")],
)
def test_a_user_file_with_a_reserved_name_stops_the_command(model, name, has_run, flags, train, tmp_path):
    if has_run:
        copy_released_run(model, tmp_path)
    (tmp_path / name).write_bytes(create_user_content(name))
    expected_files = read_files(tmp_path)
    result = train(model, *flags)
    assert result.returncode == 2
    assert f"{name} exists and was not written by fnocheck" in result.stderr
    assert read_files(tmp_path) == expected_files


def test_user_files_named_like_those_of_the_other_model_are_preserved(train, tmp_path):
    copy_released_run("lattice", tmp_path)
    user_files = {name: create_user_content(name) for name in ("rollout.png", SAMPLES)}
    for name, content in user_files.items():
        (tmp_path / name).write_bytes(content)
    assert train("lattice", "--overwrite").returncode == 0
    assert read_files(tmp_path).items() >= user_files.items()


def test_overwrite_removes_the_files_of_a_run_of_the_other_model(train, tmp_path):
    copy_released_run("picard", tmp_path)
    assert "holds a Picard FNO" in train("lattice", "--resume").stderr
    assert train("lattice", "--overwrite").returncode == 0
    assert read_files(tmp_path).keys() == {CHECKPOINT, SUMMARY, "history.png"}


@pytest.mark.parametrize("model", ARGUMENTS)
def test_a_second_command_is_rejected_until_the_first_has_written_its_results(model, train, tmp_path, monkeypatch):
    with lock_directory(tmp_path):
        assert "is locked by another fnocheck process" in train(model).stderr
    save_figure = Figure.savefig
    lock_errors = []

    def save_figure_and_lock(*args, **kwargs):
        with pytest.raises(ValueError, match="is locked") as error, lock_directory(tmp_path):
            pass
        lock_errors.append(error)
        save_figure(*args, **kwargs)

    monkeypatch.setattr(Figure, "savefig", save_figure_and_lock)
    assert train(model).returncode == 0
    assert lock_errors


def raise_interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("model", ARGUMENTS)
def test_a_run_interrupted_before_its_first_checkpoint_restarts_or_resumes(model, run_cli, tmp_path, monkeypatch):
    def train_in(name, *flags):
        return run_cli("train", model, "--out", tmp_path / name, *flags)

    flags = ARGUMENTS[model].split()
    with monkeypatch.context() as patch:
        patch.setattr(impl.Trainer, "run_epoch", raise_interrupt)
        assert "interrupted" in train_in("restarted", *flags).stderr
    shutil.copytree(tmp_path / "restarted", tmp_path / "resumed")
    assert "start the run without --resume" in train_in("empty", "--resume").stderr
    assert not (tmp_path / "empty").exists()
    assert train_in("restarted", *flags).returncode == 0
    expected_state = safetensors.torch.load_file(tmp_path / "restarted" / CHECKPOINT)
    for name, repeated_flags in (("resumed", ()), ("empty", flags)):
        assert "starting at epoch 1" in train_in(name, "--resume", *repeated_flags).stdout
        actual_state = safetensors.torch.load_file(tmp_path / name / CHECKPOINT)
        torch.testing.assert_close(actual_state, expected_state, rtol=0, atol=0)
        assert not list((tmp_path / name).glob(".*"))


@pytest.mark.parametrize("model", ARGUMENTS)
def test_overwrite_preserves_the_earlier_run_until_the_first_checkpoint(model, train, tmp_path, monkeypatch):
    monkeypatch.setattr(impl.Trainer, "run_epoch", raise_interrupt)
    copy_released_run(model, tmp_path)
    assert "interrupted" in train(model, "--overwrite").stderr
    assert read_files(tmp_path) == read_files(RELEASED / RELEASED_RUNS[model])


def test_samples_without_a_checkpoint_do_not_block_a_new_run(tmp_path):
    (tmp_path / SAMPLES).write_bytes(serialize_samples({"u": np.arange(3)}))
    assert np.load(tmp_path / SAMPLES)["u"].tolist() == [0, 1, 2]
    runs.validate_new_run(tmp_path, (CHECKPOINT, SAMPLES), overwrite=False)


def test_a_truncated_checkpoint_and_a_summary_with_nan_are_recognized(tmp_path):
    copy_released_run("lattice", tmp_path)
    (tmp_path / CHECKPOINT).write_bytes((tmp_path / CHECKPOINT).read_bytes()[:-9])
    (tmp_path / SUMMARY).write_text(json.dumps(json.loads((tmp_path / SUMMARY).read_text()) | {"test_error": None}))
    assert all(map(open_run_output(tmp_path).is_recognized, (CHECKPOINT, SUMMARY, "history.png")))


@pytest.fixture
def distributed_calls(monkeypatch):
    """Simulate local rank 1 of torchrun on a node with four GPUs, and record the calls to torch."""
    calls = []
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch.distributed, "init_process_group", calls.append)
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    return calls


@pytest.mark.parametrize(("requested", "process_count", "expected"), [("cuda", 2, "cuda:1"), ("cuda:3", 1, "cuda:3")])
def test_torchrun_sets_the_device_first(requested, process_count, expected, distributed_calls, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(process_count))
    with distributed.init_distributed(requested) as device:
        assert (device, distributed_calls) == (expected, [expected, "nccl"])


@pytest.mark.parametrize(
    ("requested", "process_count", "message"),
    [("cuda:1", 2, "got cuda:1; select the GPUs with CUDA_VISIBLE_DEVICES"), ("cuda", 5, "at most the 4 CUDA devices")],
)
def test_torchrun_rejects_a_shared_device(requested, process_count, message, distributed_calls, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(process_count))
    with pytest.raises(ValueError, match=message), distributed.init_distributed(requested):
        pass
    assert not distributed_calls
