"""Each mutant is killed by its named killers, and every control passes. The full matrix is in test_sweeps.py."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from fnocheck import impl
from fnocheck.properties import CLAIMS, BuiltIn, Status, run_claim
from fnocheck.properties.engine.interface import (
    applies_to_built_in,
    has_capability,
    has_required_capabilities,
)
from fnocheck.properties.mutants import CONTROLS, MUTANTS, layer_designs
from fnocheck.properties.mutants.execution import (
    compute_statuses,
    get_subject_claims,
    run_on_mutant,
    runs_on_subject_mutants,
)
from fnocheck.properties.mutants.source_mutant import SourceMutant
from fnocheck.properties.mutants.subject_mutant import SubjectMutant
from fnocheck.properties.options import Options

NAMED_CLAIMS = tomllib.loads(Path(__file__).with_name("killers.toml").read_text(encoding="utf-8"))
KILLERS = NAMED_CLAIMS["mutants"] | {
    mutant.id: mutant.killers for mutant in MUTANTS.values() if isinstance(mutant, SubjectMutant)
}
PUBLIC_CLAIMS = [claim for claim in get_subject_claims() if runs_on_subject_mutants(claim)]
SUBJECT_CONTROLS = [control for control in CONTROLS.values() if isinstance(control, SubjectMutant)]


@pytest.mark.parametrize("mutant", (MUTANTS | CONTROLS).values(), ids=lambda mutant: mutant.id)
def test_patch_applies_once_and_compiles(mutant):
    assert compile(mutant.source, mutant.id, "exec").co_names


def test_patch_that_does_not_apply_raises():
    with pytest.raises(LookupError, match="occurs 0 times"):
        _ = SourceMutant("picard.stale", "", "picard/model.py", "no such text", "").impl_module


def test_every_method_that_a_claim_names_exists():
    """Otherwise a renamed method makes the claim `unsupported`."""
    subject = BuiltIn()
    claims = [claim for claim in CLAIMS.values() if applies_to_built_in(claim)]
    assert [(claim.id, name) for claim in claims for name in claim.needs if not has_capability(subject, name)] == []
    for claim in PUBLIC_CLAIMS:
        assert any(has_required_capabilities(control.subject, claim) for control in SUBJECT_CONTROLS), claim.id


def test_every_mutant_and_control_has_named_claims():
    assert {mutant_id for mutant_id, claim_ids in KILLERS.items() if claim_ids} == MUTANTS.keys()
    source_control_ids = CONTROLS.keys() - {control.id for control in SUBJECT_CONTROLS}
    assert {control_id for control_id, claim_ids in NAMED_CLAIMS["controls"].items() if claim_ids} == source_control_ids


def test_every_claim_about_a_subject_is_a_named_killer():
    killer_ids = {claim_id for claim_ids in KILLERS.values() for claim_id in claim_ids}
    assert {claim.id for claim in get_subject_claims() if not claim.cuda} - killer_ids == set()


@pytest.mark.parametrize(
    ("claim_id", "mutant_id"),  # sorted by claim, so that consecutive tests share the oracles' caches
    [
        pytest.param(*pair, marks=[pytest.mark.sweep] if pair[0] == "model.inductor" else [])  # It compiles C++.
        for pair in sorted((claim_id, mutant_id) for mutant_id, claim_ids in KILLERS.items() for claim_id in claim_ids)
    ],
)
def test_claim_kills_mutant(claim_id, mutant_id):
    claim = CLAIMS[claim_id]
    if claim.cuda and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    evidence = run_on_mutant(claim, MUTANTS[mutant_id], Options(device="cuda" if claim.cuda else "cpu"))
    assert evidence.status == Status.FAIL, evidence.message


@pytest.mark.parametrize(
    ("claim_id", "control_id"),
    sorted((claim_id, control_id) for control_id, ids in NAMED_CLAIMS["controls"].items() for claim_id in ids),
)
def test_source_control_passes(claim_id, control_id):
    evidence = run_on_mutant(replace(CLAIMS[claim_id], strategy=None), CONTROLS[control_id], Options())
    assert evidence.status == Status.PASS, evidence.message


@pytest.mark.parametrize("control", SUBJECT_CONTROLS, ids=lambda control: control.id)
def test_subject_control_passes(control):
    claims = [
        claim
        for claim in PUBLIC_CLAIMS
        if claim.profile == "quick" and has_required_capabilities(control.subject, claim)
    ]
    if control.id != "control.model_plain":  # A compilation takes a second.
        claims = [claim for claim in claims if claim.id != "model.compile"]
    stride = 5 if control in layer_designs.CONTROLS else 1  # the mutant matrix runs all their cases
    claims = [replace(claim, pinned=claim.pinned[::stride], strategy=None) for claim in claims]
    results = [run_on_mutant(claim, control, Options()) for claim in claims]
    results = [result for result in results if result.status not in (Status.NOT_RUN, Status.UNSUPPORTED)]
    assert results
    assert {result.id: result.message for result in results if result.status != Status.PASS} == {}


def test_claim_runs_on_exactly_the_mutants_whose_code_it_enters():
    for _ in range(2):  # In the second run, the caches are populated.
        column = compute_statuses("picard.duhamel_weights", Options())
        assert {"picard.fejer_n", "picard.phi_nan", "picard.default_damps", "control.plain_recurrence"} <= column.keys()
        assert not {"picard.solver_sign", "lattice.box_half_open"} & column.keys()


@pytest.mark.skipif(not impl.kernels.products.HAS_ONEDNN, reason="this processor does not use oneDNN")
@pytest.mark.parametrize(
    "claim_id", ["lattice.agreement", "lattice.convolution", "lattice.gradient", "picard.agreement"]
)
def test_fault_in_large_products_is_detected_on_small_cases(claim_id):
    mutant = SourceMutant("large.doubled", "", "kernels/products.py", "(left, dense,", "(left, 2 * dense,")
    evidence = run_claim(replace(CLAIMS[claim_id], strategy=None), BuiltIn("float32", "cpu", mutant.impl_module))
    assert evidence.status == Status.FAIL


def test_mutant_does_not_modify_impl():
    assert len(MUTANTS["lattice.box_half_open"].impl_module.box(1, 1)) == 2
    assert len(impl.box(1, 1)) == 3
