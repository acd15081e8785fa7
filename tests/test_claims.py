"""One test for each claim on the CPU, and one on CUDA for each claim about a subject."""

import json
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fnocheck.properties import CLAIMS, BuiltIn, Status, run_claim
from fnocheck.properties.engine.interface import applies_to_built_in
from fnocheck.properties.families import Family
from fnocheck.properties.options import DTYPES

GPU_MARKS = [pytest.mark.xdist_group("cuda"), pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
# The other claims run on their mutants and controls instead.
BUILT_IN_CLAIMS = [claim for claim in CLAIMS.values() if applies_to_built_in(claim)]


def parametrize_claims(claims):
    return pytest.mark.parametrize("claim", [pytest.param(claim, id=claim.id) for claim in claims])


@pytest.mark.parametrize(
    ("claim", "device"),
    [pytest.param(claim, "cpu", id=claim.id) for claim in BUILT_IN_CLAIMS if not claim.cuda]
    + [pytest.param(claim, "cuda", id=f"{claim.id}-cuda", marks=GPU_MARKS) for claim in BUILT_IN_CLAIMS if claim.needs],
)
def test_claim(claim, device, pytestconfig):
    subjects = [BuiltIn(dtype, device) for dtype in DTYPES]
    evidence = run_claim(claim, subjects, profile=pytestconfig.option.profile, seed=pytestconfig.option.seed)
    if evidence.status == Status.NOT_RUN:
        pytest.skip(evidence.message)
    assert evidence.status == Status.PASS, evidence.model_dump_json(indent=2, exclude_none=True)


@pytest.mark.parametrize("shard_count", [pytest.param(1, marks=pytest.mark.sweep), 40])
def test_default_run_plans_every_claim_and_reports_those_of_its_shard(shard_count, run_cli, tmp_path):
    """`test_claim` runs each claim with more cases."""
    result = run_cli("run", "--shard", f"1/{shard_count}", cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Verdict: pass" in result.stdout
    paths = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")} - {"fnocheck-report"}
    assert paths == {f"fnocheck-report/{name}" for name in ("junit.xml", "report.html", "report.json", "report.md")}
    report = json.loads((tmp_path / "fnocheck-report" / "report.json").read_text(encoding="utf-8"))
    assert report["shard"]["whole"] == [claim.id for claim in BUILT_IN_CLAIMS]
    assert {claim["id"]: claim["status"] for claim in report["claims"]} == {
        claim.id: "pass" if claim.profile == "quick" and (torch.cuda.is_available() or not claim.cuda) else "not-run"
        for claim in BUILT_IN_CLAIMS[::shard_count]
    }
    assert [run["dtype"] for run in report["claims"][0]["runs"]] == ["float32", "float64"]


@parametrize_claims(claim for claim in BUILT_IN_CLAIMS if claim.cuda)
def test_pinned_cases_of_cuda_claim_pass_on_cpu(claim):
    """If they then fail on a GPU, the device is the cause."""
    evidence = run_claim(replace(claim, cuda=False, strategy=None), [BuiltIn(dtype) for dtype in DTYPES])
    assert evidence.status == Status.PASS, evidence.message


@parametrize_claims(CLAIMS.values())
@settings(max_examples=10)
@given(data=st.data())
def test_case_round_trips_through_json(claim, data):
    generated_cases = [] if claim.strategy is None else [data.draw(claim.strategy)]
    for case in (*claim.pinned, *(extremal.case for extremal in claim.extremal), *generated_cases):
        assert claim.codec.validate_python(claim.codec.dump_python(case, mode="json"), extra="forbid") == case


def test_every_family_has_a_claim_in_the_quick_profile():
    assert {claim.family for claim in CLAIMS.values() if claim.profile == "quick" and not claim.cuda} == set(Family)
