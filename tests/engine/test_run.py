"""The statuses that `run_claim` assigns to correct and faulty subjects, and to invalid claims."""

import math
import random
import sys
import types
from dataclasses import dataclass, replace

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from fnocheck.properties import CLAIMS, BuiltIn, Equality, Extremal, Inequality, Status, claim, get_exit_code, run_claim
from fnocheck.properties.engine.run import replay_case


@dataclass(frozen=True)
class IntegerCase:
    n: int


class FunctionSubject:
    dtype = "float64"

    def __init__(self, value):
        self.value = value


@claim(
    id="example.bound",
    family="Examples",
    kind="bound",
    source="",
    statement="value(n) <= n",
    hypotheses="",
    needs=("value",),
    extremal=(Extremal(IntegerCase(1), 1.0, "n = 1"),),
    strategy=st.builds(IntegerCase, st.integers(1, 10**6)),
)
def check_bound(subject, case: IntegerCase):
    yield Inequality("value", subject.value(case.n), case.n)


def create_raising_function(error):
    def raise_error(*arguments):
        raise error

    return raise_error


def skip_odd_numbers(n):
    if n > 1 and n % 2 == 1:
        raise NotImplementedError
    return n


@pytest.mark.parametrize(
    ("value", "status", "message"),
    [
        (lambda n: n + 1, Status.FAIL, "observed 2, allowed 1"),
        (lambda n: math.nan, Status.FAIL, "observed nan"),
        (lambda n: -math.inf, Status.FAIL, "observed -inf"),
        (lambda n: 0, Status.FAIL, "has ratio 0.0000, expected 1.000"),
        (create_raising_function(KeyError("k")), Status.ERROR, "KeyError: 'k'"),
        (create_raising_function(OSError("\udcff")), Status.ERROR, "\\udcff"),
        (create_raising_function(SystemExit(0)), Status.ERROR, "SystemExit"),
        (create_raising_function(NotImplementedError), Status.UNSUPPORTED, "supports none of the cases"),
    ],
)
def test_faulty_subject_gets_expected_status_and_message(value, status, message):
    evidence = run_claim(check_bound, FunctionSubject(value))
    assert evidence.status == status
    assert message in evidence.message
    assert get_exit_code([evidence.status]) != 0
    assert type(evidence).model_validate_json(evidence.model_dump_json()) == evidence


def test_correct_subject_passes_with_ratio_and_example_count():
    evidence = run_claim(check_bound, FunctionSubject(lambda n: n), profile="ci")
    assert (evidence.status, evidence.worst_ratio, evidence.examples) == (Status.PASS, 1.0, 101)


def test_unsupported_cases_are_counted_separately():
    (run,) = run_claim(check_bound, FunctionSubject(skip_odd_numbers), profile="ci").runs
    assert (run.status, run.examples + run.refused) == (Status.PASS, 101)
    assert run.refused > 0


def test_generated_failure_is_shrunk_and_reproducible():
    subject = FunctionSubject(lambda n: n + (n >= 17))
    (run,) = run_claim(check_bound, subject).runs
    assert (run.status, run.case, run.message) == (Status.FAIL, {"n": 17}, "value: observed 18, allowed 17")
    assert replay_case(check_bound, subject, IntegerCase(17)).status == Status.FAIL
    assert replay_case(check_bound, subject, IntegerCase(16)).status == Status.PASS


def test_replay_checks_extremal_ratio():
    assert replay_case(check_bound, FunctionSubject(lambda n: 0), IntegerCase(1)).status == Status.FAIL


def test_flaky_failure_fails_claim():
    call_indices = iter(range(10**6))
    assert run_claim(check_bound, FunctionSubject(lambda n: n + (next(call_indices) == 5))).status == Status.FAIL


def test_one_failing_dtype_fails_the_claim():
    evidence = run_claim(check_bound, [FunctionSubject(lambda n: 2 * n), FunctionSubject(lambda n: n)])
    assert (evidence.status, [run.status for run in evidence.runs]) == (Status.FAIL, [Status.FAIL, Status.PASS])


def test_generated_cases_depend_only_on_seed(tmp_path, monkeypatch):
    def collect_inputs(seed):
        inputs = []
        run_claim(check_bound, FunctionSubject(lambda n: inputs.append(n) or n), profile="ci", seed=seed)
        return inputs

    expected = collect_inputs(1)
    module = types.ModuleType("unrelated")
    module.__file__ = str(tmp_path / "unrelated.py")
    (tmp_path / "unrelated.py").write_text(f"VALUES = {list(range(1000, 10**6, 997))}")
    monkeypatch.setitem(sys.modules, "unrelated", module)
    hypothesis.settings.register_profile("host_project", max_examples=1, phases=[hypothesis.Phase.explicit])
    hypothesis.settings.load_profile("host_project")
    try:
        assert collect_inputs(1) == expected != collect_inputs(2)
    finally:
        hypothesis.settings.load_profile("tests")


@pytest.mark.parametrize("generator", [random, np.random])
def test_global_random_sequence_is_not_restarted_for_each_case(generator):
    generator.seed(1)
    actual = []
    run_claim(check_bound, FunctionSubject(lambda n: actual.append(generator.random()) or n))
    actual.append(generator.random())
    generator.seed(1)
    assert actual == [generator.random() for _ in range(22)]


@pytest.mark.parametrize(
    ("overrides", "status", "message"),
    [
        ({"cuda": True}, Status.NOT_RUN, "needs a CUDA device"),
        ({"profile": "deep"}, Status.NOT_RUN, "needs the profile deep"),
        ({"needs": ("other",)}, Status.UNSUPPORTED, "has no other"),
        ({"strategy": st.nothing()}, Status.ERROR, "could not generate cases"),
    ],
)
def test_claim_that_cannot_run_does_not_pass(overrides, status, message):
    evidence = run_claim(replace(check_bound, **overrides), FunctionSubject(lambda n: n))
    assert evidence.status == status
    assert message in evidence.message


def test_empty_subject_list_does_not_pass():
    assert run_claim(check_bound, []).status != Status.PASS


def test_check_without_measurements_is_error():
    def check_nothing(subject, case: IntegerCase):
        return []

    assert (
        "yielded no measurement" in run_claim(replace(check_bound, check=check_nothing), FunctionSubject(abs)).message
    )


def test_codec_does_not_evaluate_subject_annotation():
    def check_with_forward_references(subject: "ImportedUnderTypeChecking", case: "IntegerCase"):  # noqa: F821
        return []

    assert replace(check_bound, check=check_with_forward_references).codec.validate_python({"n": 3}) == IntegerCase(3)


def test_identity_that_yields_inequality_is_error():
    evidence = run_claim(replace(check_bound, kind="identity"), FunctionSubject(lambda n: n))
    assert (evidence.status, "cannot yield Inequality" in evidence.message) == (Status.ERROR, True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"extremal": ()}, "a case in `pinned` or `extremal`"),
        ({"extremal": (), "pinned": (IntegerCase(1),)}, "is a bound, so it must have a case in `extremal`"),
        ({"extremal": (Extremal(IntegerCase(1), 0.01, ""),)}, "a reason in `loose`, got 0.01"),
    ],
)
def test_bound_without_sharp_extremal_case_is_rejected(overrides, message):
    with pytest.raises(ValueError, match=message):
        replace(check_bound, **overrides)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda output: output[..., :1], "has shape"),
        (lambda output: output * np.nan, "not finite"),
        (lambda output: output + 0j, "has type complex128"),
        (lambda output: None, "has shape ()"),
        (lambda output: 0 * output, "extremal case"),
    ],
)
def test_malformed_output_fails(corrupt, message):
    class CorruptedSubject(BuiltIn):
        def apply_picard_map(self, *arguments):
            return corrupt(super().apply_picard_map(*arguments))

    evidence = run_claim(CLAIMS["picard.contraction"], CorruptedSubject())
    assert evidence.status == Status.FAIL
    assert message in evidence.message


def test_not_implemented_error_in_builtin_models_is_error():
    class IncompleteSubject(BuiltIn):
        apply_picard_map = create_raising_function(NotImplementedError("no such kernel"))

    assert run_claim(CLAIMS["picard.contraction"], IncompleteSubject()).status == Status.ERROR


def test_nonfinite_measurement_does_not_hold():
    assert not Inequality("", 1.0, math.inf).holds
    assert not Equality("", math.nan, math.nan).holds


@pytest.mark.parametrize(
    ("statuses", "code"),
    [
        ("pass not-run unsupported", 0),
        ("pass inconclusive error fail", 1),
        ("pass inconclusive error", 2),
        ("pass inconclusive", 3),
        ("not-run unsupported", 3),
        ("", 3),
    ],
)
def test_exit_code_follows_worst_status(statuses, code):
    assert get_exit_code(map(Status, statuses.split())) == code


def test_every_dtype_gets_the_cases_that_it_gets_alone():
    first, second, alone = [], [], []
    subjects = [FunctionSubject(lambda n, calls=calls: calls.append(n) or n) for calls in (first, second, alone)]
    run_claim(check_bound, subjects[:2])
    run_claim(check_bound, subjects[2])
    assert first == second == alone
    assert len(alone) == 21


@pytest.mark.parametrize("faulty_index", [0, 1])
def test_generated_failure_of_one_dtype_is_shrunk(faulty_index):
    subjects = [FunctionSubject(lambda n: n)]
    subjects.insert(faulty_index, FunctionSubject(lambda n: n + (n >= 1000)))
    runs = run_claim(check_bound, subjects).runs
    assert (runs[faulty_index].status, runs[faulty_index].case) == (Status.FAIL, {"n": 1000})
    assert (runs[1 - faulty_index].status, runs[1 - faulty_index].examples) == (Status.PASS, 21)


def test_failure_of_the_second_dtype_that_does_not_recur_is_reported():
    offsets = iter([0, 0, 0, 1])
    subjects = [FunctionSubject(lambda n: n), FunctionSubject(lambda n: n + next(offsets, 0))]
    assert [run.status for run in run_claim(check_bound, subjects).runs] == [Status.PASS, Status.FAIL]
