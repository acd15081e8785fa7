"""Subjects that offer only a utility. Their faults and controls are in properties/mutants/utilities.py."""

from dataclasses import replace

import pytest
import scipy.signal

from fnocheck import CLAIMS, load_subject, run_claim
from fnocheck.properties.utilities.fields import FieldCase
from fnocheck.runner.convention_inference import infer_declarations
from fnocheck.runner.planning import select_subject_claims


class ScipyResampler:
    dtype = "float64"

    def __init__(self, **conventions):
        self.conventions = conventions

    def spectral_resample(self, x, out_shape):
        for axis, size in enumerate(out_shape):
            x = scipy.signal.resample(x, size, axis=axis)
        return x


def test_subject_with_one_utility_passes_only_its_claims_with_the_inferred_conventions():
    conventions = infer_declarations(ScipyResampler())["conventions"]
    assert list(conventions.values()) == ["kept", "sampled", "dropped"]
    subject = ScipyResampler(**conventions)
    statuses = {claim.id: run_claim(claim, subject).status for claim in select_subject_claims(subject)}
    assert statuses == {"utilities.resampling": "pass", "utilities.resampling_conventions": "pass"}


@pytest.mark.parametrize(
    ("conventions", "status"),
    [({"resampling_nyquist": "dropped"}, "fail"), ({}, "unsupported"), ({"nyqist": "kept"}, "error")],
)
def test_pinned_convention_must_hold_and_exist(conventions, status):
    assert run_claim(CLAIMS["utilities.resampling_conventions"], ScipyResampler(**conventions)).status == status


def test_output_nyquist_is_sampled_at_cell_centres():
    conventions = infer_declarations(load_subject("control.matrix_utilities"))["conventions"]
    assert conventions["resampling_output_nyquist"] == "sampled"


@pytest.mark.parametrize(("side", "status"), [(32, "pass"), (33, "fail")])
def test_spectrum_centred_at_half_the_width_fails_only_on_odd_widths(side, status):
    claim = replace(CLAIMS["utilities.spectrum"], pinned=(FieldCase((side, side)),))
    assert run_claim(claim, load_subject("utilities.centre_between_bins")).status == status
