"""The declarations of a layer's design. Its faults and controls are in properties/mutants/layer_designs.py."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from fnocheck import CLAIMS, load_subject, run_claim
from fnocheck.properties.spectral.cases import FOUR_DIMENSIONAL_CASES, LayerCase
from fnocheck.properties.spectral.windows import Window
from fnocheck.runner.convention_inference import infer_declarations

CASE = LayerCase((3, 3), (8, 8), False, 2, 2)


def create_subject(control_name, **declarations):
    subject = copy.copy(load_subject(f"control.{control_name}"))
    vars(subject).update(declarations)
    return subject


def run_cases(claim_name, subject, *cases):
    return run_claim(replace(CLAIMS[f"spectral.{claim_name}"], pinned=cases, strategy=None), subject, shrink=False)


@pytest.mark.parametrize(
    ("control_name", "attribute", "default", "claim_name"),
    [
        ("cross", "mode_window", None, "modes"),
        ("blocks", "mode_window", None, "modes"),
        ("separable", "channel_mixing", "dense", "channels"),
    ],
)
def test_undeclared_design_fails_and_describe_infers_it(control_name, attribute, default, claim_name):
    declared = create_subject(control_name)
    undeclared = create_subject(control_name, **{attribute: default})
    assert [run_cases(claim_name, subject, CASE).status for subject in (declared, undeclared)] == ["pass", "fail"]
    assert infer_declarations(undeclared)[attribute] == getattr(declared, attribute)


def test_blocks_retain_one_more_negative_frequency_and_fit_on_twice_their_size():
    window = Window("blocks", (4, 4), complex_data=False)
    half_spectrum = {tuple(mode) for mode in window.list_modes((8, 8)).tolist() if mode[1] >= 0}
    assert half_spectrum == {(row, column) for row in range(-2, 2) for column in range(2)} | {(2, 0)}
    assert window.min_grid == (4, 3)


def test_small_grid_is_counted_as_unsupported():
    evidence = run_cases("modes", create_subject("blocks"), CASE, replace(CASE, grid=(3, 8)))
    assert (evidence.status, evidence.examples, evidence.refused) == ("pass", 1, 1)


@pytest.mark.parametrize(("max_dim", "case_count"), [(3, 1), (4, 2)])
def test_four_dimensional_cases_run_only_if_declared(max_dim, case_count):
    subject = create_subject("direct_sums", max_dim=max_dim)
    evidence = run_cases("modes", subject, CASE, FOUR_DIMENSIONAL_CASES[0])
    assert (evidence.status, evidence.examples, evidence.refused) == ("pass", case_count, 0)


@pytest.mark.parametrize("claim_name", ["linearity", "equivariance", "grids", "input_gradient"])
def test_linear_law_is_unsupported_for_a_fourier_nonlinearity(claim_name):
    evidence = run_cases(claim_name, create_subject("fourier_nonlinearity"), CASE)
    assert evidence.status == "unsupported"
    assert "fourier_nonlinearity" in evidence.message


@pytest.mark.parametrize(("mode_count", "status"), [(3, "fail"), (5, "pass"), (7, "fail")])
def test_nonlinear_layer_must_have_its_declared_window(mode_count, status):
    subject = create_subject("fourier_nonlinearity", mode_window="box")
    assert run_cases("modes", subject, replace(CASE, n_modes=(mode_count,) * 2)).status == status


@pytest.mark.parametrize("attribute", ["mode_window", "channel_mixing"])
def test_mask_with_wrong_shape_is_an_error(attribute):
    evidence = run_cases("modes", create_subject("cross", **{attribute: lambda *_: np.ones(1, bool)}), CASE)
    assert evidence.status == "error"
    assert f"{attribute} must return a boolean array of shape" in evidence.message


def test_unknown_window_name_is_rejected():
    with pytest.raises(ValueError, match=r"mode_window.*'box', 'cross' or 'blocks'"):
        run_cases("modes", create_subject("cross", mode_window="ball"), CASE)
