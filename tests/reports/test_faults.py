"""How findings are grouped into faults."""

import pytest

from fnocheck import CLAIMS, load_subject, run_claim
from fnocheck.reports.faults import group_faults


@pytest.fixture(scope="module")
def evidence():
    subjects = [load_subject("picard.sharp_cutoff", dtype) for dtype in ("float32", "float64")]
    return run_claim(CLAIMS["picard.semigroup_norm"], subjects)


def test_failure_in_both_dtypes_is_one_fault(evidence):
    assert len({run.message for run in evidence.runs}) == 2
    (fault,) = group_faults([evidence])
    assert [example.exclusive_dtype for example in fault.examples] == [None]


def test_failure_in_one_dtype_names_it(evidence):
    evidence = evidence.model_copy(deep=True)
    evidence.runs[0].findings = []
    (fault,) = group_faults([evidence])
    assert fault.examples[0].scope.startswith("only when the dtype is float64")
