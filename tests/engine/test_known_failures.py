"""A known-failure file matches only the failures that it describes."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fnocheck import CLAIMS, load_subject, read_known_failures, run_claim
from fnocheck.properties.engine import conditions
from fnocheck.runner.planning import select_subject_claims

ODD_GRID_CONDITION = "any(grid % 2 == 1)"


def format_entry(claim="lattice.sums", when=None, cause=None):
    lines = {"claim": claim, "when": when, "cause": cause, "reason": "a reason"}
    return "[[known]]\n" + "".join(f'{name} = "{value}"\n' for name, value in lines.items() if value)


@pytest.fixture
def read_entries(tmp_path):
    def write_and_read(text):
        (tmp_path / "known.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_known_failures(tmp_path / "known.toml")

    return write_and_read


@pytest.mark.parametrize(
    ("subject", "text", "status", "message"),
    [
        ("lattice.first_component_one", format_entry(when="z[0] != 1"), "known", "mode"),
        ("lattice.first_component_one", format_entry("lattice.s*", cause="sums"), "known", "mode"),
        ("lattice.first_component_one", format_entry(when="z[0] != 1 and dim == 1"), "fail", "mode"),
        ("lattice.first_component_one", format_entry(cause="precision"), "fail", "mode"),
        ("lattice.first_component_one", format_entry("lattice.collisions"), "fail", "mode"),
        ("lattice.first_component_one", format_entry() + format_entry(when="z[0] == 1"), "fail", "an unexpected pass"),
        ("control.one_fft", format_entry(), "fail", "an unexpected pass"),
        ("control.one_fft", format_entry(when="points < 0"), "fail", "an unexpected pass"),
        ("control.one_fft", format_entry(when="dtype == 'float64' or device == 'cuda'"), "pass", ""),
    ],
)
def test_entry_matches_only_its_claim_cause_and_condition(read_entries, subject, text, status, message):
    evidence = run_claim(CLAIMS["lattice.sums"], load_subject(subject, "float32"), known=read_entries(text))
    assert (evidence.status, message in (evidence.message or "")) == (status, True)


def test_exception_matches_only_an_entry_with_that_cause(read_entries):
    class RaisingSubject:
        def lattice_conv(self, *arguments):
            raise KeyError

    assert run_claim(CLAIMS["lattice.sums"], RaisingSubject(), known=read_entries(format_entry())).status == "error"
    assert (
        run_claim(CLAIMS["lattice.sums"], RaisingSubject(), known=read_entries(format_entry(cause="exception"))).status
        == "known"
    )


def create_subject(corrupt, name="control.one_fft"):
    """Return the subject `name`, with `corrupt(output, x)` as the output of its convolution."""
    subject = load_subject(name, "float64")

    class CorruptedSubject:
        dtype = "float64"

        def lattice_conv(self, x, *arguments):
            return corrupt(subject.lattice_conv(x, *arguments), x)

    return CorruptedSubject()


@pytest.mark.parametrize("claim", ["*", "lattice.collisions"])
@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda output, x: output * np.nan, "not-finite"),
        (lambda output, x: output[0], "malformed"),
        (lambda output, x: x.fill(0) or output, "input-changed"),
        (lambda output, x: 2 * output, "sums"),
    ],
)
def test_entry_without_cause_does_not_match_a_new_fault(read_entries, claim, corrupt, cause):
    subject = create_subject(corrupt, "lattice.bin_assigned_twice")
    evidence = run_claim(CLAIMS["lattice.collisions"], subject, known=read_entries(format_entry(claim)))
    assert evidence.status == "fail"
    assert f'only with cause = "{cause}"' in evidence.runs[0].findings[0].message


def test_entry_without_cause_matches_only_one_cause(read_entries):
    subject = create_subject(lambda output, x: output * (1 + 1e-7), "lattice.first_component_one")
    evidence = run_claim(CLAIMS["lattice.sums"], subject, known=read_entries(format_entry()))
    assert (evidence.status, "two causes: precision and sums" in evidence.message) == ("fail", True)


@pytest.mark.parametrize(
    ("text", "status"),
    [(format_entry("*"), "fail"), (format_entry("*", cause="sums"), "known"), (format_entry(), "known")],
)
def test_glob_without_cause_does_not_match_a_claim_whose_every_case_fails(read_entries, text, status):
    subject = create_subject(lambda output, x: 0 * output)
    assert run_claim(CLAIMS["lattice.sums"], subject, known=read_entries(text)).status == status


@pytest.mark.parametrize(
    ("statement", "cause", "exit_code"),
    [
        ("return x[:1] * weights[0, :, :1] * float('nan')", None, 1),
        ("return x[:1] * weights[0, :, :1] * float('nan')", "not-finite", 3),
        ("raise KeyError", "exception", 3),
    ],
)
def test_subject_without_any_usable_output_does_not_pass(run_claims, tmp_path, statement, cause, exit_code):
    (tmp_path / "mine.py").write_text(f"class Mine:\n    def lattice_conv(self, x, z, modes, weights): {statement}")
    (tmp_path / "known.toml").write_text(format_entry("*", cause=cause))
    assert run_claims("--known", "known.toml").exit_code == exit_code


def test_generated_case_outside_the_condition_fails(read_entries):
    correct = load_subject("control.one_fft")

    class FaultySubject:
        def lattice_conv(self, x, *arguments):
            pinned = x.shape[1] in {case.points for case in CLAIMS["lattice.sums"].pinned}
            return correct.lattice_conv(x, *arguments) * (1 if pinned and x.shape[1] != 5 else 2)

    assert (
        run_claim(CLAIMS["lattice.sums"], FaultySubject(), known=read_entries(format_entry(when="points == 5"))).status
        == "fail"
    )


def test_byte_order_mark_and_crlf_are_accepted(read_entries):
    assert read_entries(
        "\ufeff# Title\r\n\r\n" + format_entry(when=ODD_GRID_CONDITION).replace("\n", "\r\n")
    ) == read_entries(format_entry(when=ODD_GRID_CONDITION))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_entry("lattice.sum"), "'lattice.sum' matches no claim"),
        (format_entry("spectral.modes"), "matches no claim about this subject"),
        (format_entry(when="grid[0] > 1"), "reads grid, but cases of lattice.sums have only"),
        (format_entry(when="z > 1"), r"use any\(\) or all\(\)"),
        (format_entry(when="points > 'a'"), "cannot be evaluated"),
        (format_entry(when="points // 0"), "cannot be evaluated"),
        (format_entry(when="__import__('os')"), "may call only"),
        (format_entry(when="z.shape"), "may not use Attribute"),
        (format_entry(when="9**9**9"), "may not use Pow"),
        (format_entry(when="'%999999999d' % 1"), "may not contain"),
        (format_entry(when="(" * 400 + ")" * 400), "is not an expression"),
        (format_entry(when="1" * 1001), "at most 1000 characters"),
        (format_entry(cause="other"), "known.0.cause"),
        (format_entry().replace("reason", "why"), "known.0"),
        (format_entry().replace("a reason", " "), "known.0.reason"),
        ("format = 2\n[other]", "it has format 2, but this version reads format 1"),
        ("[[known]", "not TOML"),
        ("a = " + "[" * 5000, "not TOML"),
        (format_entry().encode("utf-16"), "not UTF-8"),
        ("#" * 2**21, "more than 1048576 bytes"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_invalid_file_is_rejected_with_its_cause(read_entries, text, cause):
    with pytest.raises(ValueError, match=cause):
        select_subject_claims(load_subject("control.one_fft"), (), read_entries(text))


TOKENS = [
    *"()[],:+-%&|<019.' ",
    "grid",
    "dtype",
    "any",
    "prime",
    "max",
    " and ",
    " not ",
    " in ",
    "==",
    "//",
    "None",
    "1e999",
]


@given(st.one_of(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join), st.text(max_size=20)))
def test_any_text_evaluates_to_a_bool_or_raises_value_error(text):
    with suppress(ValueError):
        variables = conditions.extract_case_variables(CLAIMS["spectral.modes"].pinned[-1]) | {"dtype": "float32"}
        assert isinstance(conditions.evaluate_condition(text, variables), bool)


def test_command_exits_0_on_known_failures_and_2_on_an_id_that_matches_nothing(run_claims, tmp_path):
    for claim, exit_code in (("lattice.sums", 0), ("lattice.nothing", 2)):
        (tmp_path / "known.toml").write_text(format_entry(claim))
        result = run_claims("lattice.sums", "--known", "known.toml", subject="lattice.single_points")
        assert (result.exit_code, result.statuses) == (exit_code, {} if exit_code else {"lattice.sums": "known"})
