"""The bundled adapters, with the real packages."""

import gc
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from fnocheck import CLAIMS, load_subject, run_claim
from fnocheck.properties.engine.known_failures import read_known_failures
from fnocheck.properties.stepper.dealiasing import AliasingCase

EXAMPLES = Path(__file__).parents[2] / "examples"


def select_cases(claim, case_count):
    """Return `claim` with about `case_count` pinned cases. An odd stride keeps both real and complex data."""
    return replace(claim, pinned=claim.pinned[:: len(claim.pinned) // case_count | 1], strategy=None)


def test_neuraloperator_has_only_its_known_failures_on_a_sample_of_cases():
    subjects = [load_subject("neuraloperator", dtype) for dtype in ("float32", "float64")]
    known = read_known_failures(EXAMPLES / "neuraloperator-2.0.0.toml")
    case_counts = {
        "modes": 16,
        "resizing": 16,
        "batch": 6,
        "cast": 2,
        "set_n_modes": 8,
        "get_n_modes": 4,
        "model_equivariance": 3,
    }
    runs = [
        run
        for name, case_count in case_counts.items()
        for run in run_claim(select_cases(CLAIMS[f"spectral.{name}"], case_count), subjects, known=known).runs
    ]
    assert {run.status for run in runs} == {"pass", "known"}
    assert {finding.cause for run in runs for finding in run.findings} >= {"misplaced", "window", "resize", "precision"}


@pytest.mark.sweep
def test_neuraloperator_fails_exactly_as_its_known_failure_file_specifies(run_claims):
    result = run_claims("--known", EXAMPLES / "neuraloperator-2.0.0.toml", subject="neuraloperator")
    assert result.exit_code == 0, result.output
    assert result.report["versions"]["neuraloperator"] == "2.0.0"
    findings = [
        finding for claim in result.claims.values() for run in claim.get("runs", ()) for finding in run["findings"]
    ]
    assert {finding["cause"] for finding in findings} == {
        *("misplaced", "window", "resize", "precision", "exception", "mode-count", "spectrum")
    }
    assert "an axis before the last is odd" in {finding.get("condition") for finding in findings}


@pytest.mark.parametrize(
    "name",
    [
        "modes",
        *(
            pytest.param(name, marks=pytest.mark.sweep)
            for name in ("diagonal", "symmetry", "channels", "grids", "resizing")
        ),
    ],
)
def test_neuraloperator_passes_where_it_differs_only_by_conventions(name):
    class RestrictedSubject(type(load_subject("neuraloperator"))):
        def forward(self, module, x, out_shape):
            leading_shape = x.shape[2:-1]
            if (
                x.is_complex()
                or any(side % 2 for side in leading_shape)
                or (out_shape and out_shape[:-1] != leading_shape)
            ):
                raise NotImplementedError
            return super().forward(module, x, out_shape)

    evidence = run_claim(CLAIMS[f"spectral.{name}"], RestrictedSubject())
    assert (evidence.status, evidence.examples > 80) == ("pass", True)


@pytest.mark.parametrize(("name", "dtypes"), [("weight_gradient", ("float32", "float64")), ("cast", ("float32",))])
def test_claim_is_unsupported_if_the_module_does_not_meet_its_hypotheses(name, dtypes):
    subject = load_subject("neuraloperator:tucker", "float32")
    subject.dtypes = dtypes
    assert run_claim(select_cases(CLAIMS[f"spectral.{name}"], 8), subject).status == "unsupported"


@pytest.mark.parametrize("integrator", ["ETDRK1", "ETDRK2"])
def test_torchfsm_fails_on_50_points(integrator):
    claim = CLAIMS["stepper.nonlinear"]
    claim = replace(claim, pinned=tuple(case for case in claim.pinned if case.grid == (50,)))
    (run,) = run_claim(claim, load_subject(f"torchfsm:{integrator}", "float64")).runs
    assert run.status == "fail"
    assert [50] in [finding.case["grid"] for finding in run.findings]


def test_torchfsm_aliases_on_12_points_only_at_the_cutoff():
    subject = load_subject("torchfsm", "float32")
    subject.alias_free = True
    claims = [replace(CLAIMS["stepper.dealiasing"], pinned=(AliasingCase((side,), 0),)) for side in (12, 16)]
    assert [run_claim(claim, subject).status for claim in claims] == ["fail", "pass"]


@pytest.mark.parametrize("name", ["resampling", "derivative", "spectrum"])
def test_neuraloperator_utilities_have_only_their_known_failures(name):
    subjects = [load_subject("neuraloperator", dtype) for dtype in ("float32", "float64")]
    known = read_known_failures(EXAMPLES / "neuraloperator-2.0.0.toml")
    assert run_claim(CLAIMS[f"utilities.{name}"], subjects, known=known).status == "known"


@pytest.mark.parametrize("subject", ["torchfsm", "py-pde"])
def test_correct_package_passes_in_each_dimension(subject):
    claim = CLAIMS["stepper.nonlinear"]
    cases = {len(case.grid): case for case in reversed(claim.pinned) if len(set(case.grid)) == len(case.grid)}
    assert cases.keys() == {1, 2, 3}
    evidence = run_claim(replace(claim, pinned=tuple(cases.values()), strategy=None), load_subject(subject, "float64"))
    assert evidence.status == "pass", evidence.message


@pytest.mark.sweep
@pytest.mark.parametrize(("subject", "claim_count"), [("torchfsm", 6), ("py-pde", 7), ("exponax", 9)])
def test_correct_package_passes_every_claim(run_claims, subject, claim_count):
    result = run_claims(subject=subject)
    statuses = [status for status in result.statuses.values() if status != "unsupported"]
    assert (result.exit_code, statuses) == (0, ["pass"] * claim_count), result.output


@pytest.mark.sweep
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_torchfsm_stable_integrators_have_their_orders(order):
    evidence = run_claim(CLAIMS["stepper.time_order"], load_subject(f"torchfsm:SETDRK{order}", "float64"))
    assert (evidence.status, round(-evidence.fits[0].slope)) == ("pass", order)


@pytest.mark.parametrize("script", ["neuraloperator_faults.py", "torchfsm_fault.py", "physicsnemo_faults.py"])
def test_each_fault_is_confirmed_without_fnocheck(script):
    if script == "physicsnemo_faults.py":  # It is too large for the development environment.
        pytest.importorskip("physicsnemo")
    assert "import fnocheck" not in (EXAMPLES / script).read_text(encoding="utf-8")
    gc.freeze()  # torchfsm calls gc.collect() in a loop
    runpy.run_path(str(EXAMPLES / script))
