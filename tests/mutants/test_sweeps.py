"""The full mutant matrix, and the search for false positives over seeds. `make sweep` runs these."""

import json
from dataclasses import replace

import pytest
import torch

from fnocheck.properties import CLAIMS, BuiltIn, Status, run_claim
from fnocheck.properties.engine.interface import applies_to_built_in, has_required_capabilities
from fnocheck.properties.mutants import CONTROLS, MUTANTS
from fnocheck.properties.mutants.execution import run_on_mutant, runs_on_subject_mutants
from fnocheck.properties.mutants.subject_mutant import SubjectMutant
from fnocheck.properties.options import DTYPES, Options

pytestmark = pytest.mark.sweep

GENERATING_CLAIMS = [claim for claim in CLAIMS.values() if claim.strategy is not None and not claim.cuda]


@pytest.fixture
def seeds(pytestconfig):
    first_seed = pytestconfig.option.seed + 1
    return range(first_seed, first_seed + pytestconfig.option.seed_count)


def limit_to_one_pinned_case(claim):
    """No seed changes the pinned cases, so one is enough."""
    return replace(claim, pinned=() if claim.extremal else claim.pinned[:1], profile="quick")


def test_full_matrix_passes(run_cli, pytestconfig):
    result = run_cli("mutants", "--json", "--seed", pytestconfig.option.seed)
    matrix = json.loads(result.stdout)
    killers = {row["id"]: set(row["killed_by"]) for row in matrix["mutants"]}
    assert (matrix["errors"], matrix["idle"], matrix["unchecked_controls"]) == ({}, [], [])
    assert [row for row in matrix["controls"] if row["killed_by"]] == []
    for mutant in MUTANTS.values():
        named_killers = set(getattr(mutant, "killers", ()))
        if torch.cuda.is_available() or not named_killers or not named_killers <= set(matrix["not_run"]):
            assert killers[mutant.id], mutant.id
            assert named_killers - set(matrix["not_run"]) <= killers[mutant.id], mutant.id
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("claim", list(filter(applies_to_built_in, GENERATING_CLAIMS)), ids=lambda claim: claim.id)
def test_builtin_models_pass_under_every_seed(claim, seeds):
    for seed in seeds:
        evidence = run_claim(limit_to_one_pinned_case(claim), [BuiltIn(dtype) for dtype in DTYPES], seed=seed)
        assert evidence.status == Status.PASS, f"seed {seed}: {evidence.message}"


@pytest.mark.parametrize(
    ("claim", "control"),
    [
        pytest.param(claim, control, id=f"{claim.id}-{control.id}")
        for claim in GENERATING_CLAIMS
        for control in CONTROLS.values()
        if runs_on_subject_mutants(claim) and isinstance(control, SubjectMutant)
        if has_required_capabilities(control.subject, claim)
    ],
)
def test_subject_control_passes_under_every_seed(claim, control, seeds):
    for seed in seeds:
        evidence = run_on_mutant(limit_to_one_pinned_case(claim), control, Options(seed=seed))
        assert evidence.status in (Status.PASS, Status.UNSUPPORTED, Status.NOT_RUN), f"seed {seed}: {evidence.message}"
