"""Files that the release of format 1 wrote still load completely, replay, diff and resume."""

import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import torch

from fnocheck import check_case, impl, read_report
from fnocheck.properties import BuiltIn
from fnocheck.properties.engine.case_files import read_case
from fnocheck.reports.report import build_schema
from fnocheck.runner.reproducers import decode_case
from fnocheck.workflows.lattice.reproduction_report import write_reproduction
from fnocheck.workflows.lattice.results import LatticeResult, Reproduction
from fnocheck.workflows.picard.results import PicardResult

DATA_DIRECTORY = Path(__file__).parent / "data" / "format1"
TRAINING_RUNS = ("picard", "picard_data", "lattice_soap", "lattice_adam_data")


def assert_contains(actual, expected, location="the file"):
    """Assert that the JSON value `actual` equals `expected`, except that its objects may have additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{location}.{key} was lost"
            assert_contains(actual[key], value, f"{location}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{location}[{index}]")
    else:
        assert actual == expected, location


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.fixture
def data_copy(tmp_path):
    return shutil.copytree(DATA_DIRECTORY, tmp_path / "format1")


@pytest.mark.parametrize("path", sorted(DATA_DIRECTORY.glob("cases/*.json")), ids=lambda path: path.stem)
def test_stored_case_preserves_every_field_and_passes(path):
    stored = read_case(path)
    claim, case = decode_case(stored.claim, None, stored.case)
    assert_contains(claim.codec.dump_python(case, mode="json"), stored.case)
    check_case(stored.claim, BuiltIn("float64"), stored.case)


@pytest.mark.parametrize(
    "name", ["failing_report/report.json", "known_report/report.json", "shards/1.json", "shards/2.json"]
)
def test_report_preserves_every_field_and_matches_the_schema(name):
    expected = read_json(DATA_DIRECTORY / name)
    assert_contains(read_report(DATA_DIRECTORY / name).model_dump(mode="json"), expected)
    jsonschema.validate(expected, build_schema())


def test_failing_case_replays_with_its_stored_verdict(run_cli):
    case_path = DATA_DIRECTORY / "failing_report" / "cases" / "picard.rate_time_step-75a1f0ab4e.json"
    assert run_cli("replay", case_path).returncode == 1
    assert run_cli("replay", case_path, "--subject", "builtin").returncode == 0


def test_known_failure_file_applies_and_its_report_is_diffed_and_replaced(run_cli, data_copy):
    claim_ids = ("spectral.modes", "spectral.linearity", "spectral.cast")
    arguments = ("run", *claim_ids, "--subject", "subject.py:Subject", "--out", "known_report")
    result = run_cli(*arguments, "--known", "known.toml", cwd=data_copy)
    assert (result.returncode, "No claim that matches 'spectral.cast' was checked" in result.stdout) == (3, True)
    statuses = {claim.id: claim.status for claim in read_report(data_copy / "known_report").claims}
    assert statuses == dict(zip(claim_ids, ("known", "pass", "unsupported"), strict=True))
    assert run_cli("diff", DATA_DIRECTORY / "known_report", data_copy / "known_report").returncode == 0

    assert run_cli(*arguments, cwd=data_copy).returncode == 1
    result = run_cli("diff", DATA_DIRECTORY / "known_report", data_copy / "known_report")
    assert (result.returncode, "known -> fail" in result.stdout) == (1, True)


def test_shards_merge(run_cli, tmp_path):
    result = run_cli("merge", *sorted(DATA_DIRECTORY.glob("shards/*.json")), "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert {claim.id for claim in read_report(tmp_path).claims} == {"lattice.points", "lattice.stirling"}


def assert_model_outputs(run_directory, stage, roundoff_count):
    """Compare the checkpoint's model with the outputs stored for `stage`, which is "stored" or "resumed"."""
    is_picard = run_directory.name.startswith("picard")
    model = (impl.load_picard if is_picard else impl.load_lattice)(run_directory / "checkpoint.safetensors")
    functions = {stage: model} | ({f"{stage}_nonlinearity": model.nonlinearity} if is_picard else {})
    with np.load(DATA_DIRECTORY / "outputs.npz") as arrays, torch.no_grad():
        for key, function in functions.items():
            expected = torch.from_numpy(arrays[f"{run_directory.name}.{key}"])
            actual = function(torch.from_numpy(arrays[f"{run_directory.name}.input"]))
            tolerance = roundoff_count * torch.finfo(expected.dtype).eps * float(expected.abs().max())
            torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", TRAINING_RUNS)
def test_checkpoint_reproduces_the_stored_outputs(name):
    assert_model_outputs(DATA_DIRECTORY / name, "stored", roundoff_count=64)


@pytest.mark.parametrize("name", TRAINING_RUNS)
def test_resumed_run_reaches_the_weights_that_the_release_reached(name, run_cli, data_copy):
    """The optimiser's state is restored too; training amplifies rounding, so the tolerance is larger."""
    result = run_cli("train", name.partition("_")[0], "--resume", "--out", name, cwd=data_copy)
    assert result.returncode == 0, result.stderr
    assert_model_outputs(data_copy / name, "resumed", roundoff_count=4096)
    with pytest.raises(AssertionError):
        assert_model_outputs(data_copy / name, "stored", roundoff_count=4096)


@pytest.mark.parametrize("name", TRAINING_RUNS)
def test_summary_preserves_every_field(name):
    path = DATA_DIRECTORY / name / "summary.json"
    result_class = PicardResult if name.startswith("picard") else LatticeResult
    assert_contains(json.loads(result_class.model_validate_json(path.read_bytes()).model_dump_json()), read_json(path))


def test_reproduction_preserves_every_field_and_renders(tmp_path):
    path = DATA_DIRECTORY / "reproduction.json"
    write_reproduction(Reproduction.model_validate_json(path.read_bytes()), tmp_path)
    assert_contains(read_json(tmp_path / "reproduction.json"), read_json(path))
    assert "Table 1" in (tmp_path / "reproduction.html").read_text(encoding="utf-8")
