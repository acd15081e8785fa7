"""`benchmarks/paper_tables.py`, which trains the runs of the paper's protocol concurrently."""

import runpy

from fnocheck.workflows.lattice import generated_data


def test_concurrent_runs_match_the_ordinary_trainer(pytestconfig, monkeypatch):
    monkeypatch.setattr(generated_data, "VALIDATION_SAMPLE_COUNT", 2)
    benchmark = runpy.run_path(str(pytestconfig.rootpath / "benchmarks" / "paper_tables.py"))
    overrides = {"epochs": 1, "samples": 32, "test_samples": 2, "points": 128, "widths": (2, 2)}
    sessions = benchmark["create_sessions"]("FNO-HC-LAT-M9", overrides, "cpu")
    benchmark["train_concurrently"]([benchmark["ConcurrentRun"](session.trainer) for session in sessions], 1)
    result = benchmark["evaluate_sessions"]("FNO-HC-LAT-M9", sessions, "cpu")
    assert len(set(result["test_errors"])) == 5
    assert result["first_epoch_difference"] < 1e-5
