"""The verdict of `fnocheck mutants`."""

import json

import pytest

from fnocheck.properties import CLAIMS, Status
from fnocheck.properties.mutants import CONTROLS, MUTANTS, execution
from fnocheck.properties.mutants.matrix import build_matrix
from fnocheck.reports.terminal import show_matrix


def build_column(mutant_status, control_status=Status.PASS):
    return dict.fromkeys(MUTANTS, mutant_status) | dict.fromkeys(CONTROLS, control_status)


ALL_KILLED = build_column(Status.FAIL)
NOT_RUN = build_column(Status.NOT_RUN, Status.NOT_RUN)


@pytest.mark.parametrize(
    ("table", "errors", "exit_code", "message"),
    [
        ({"a": ALL_KILLED | {"picard.fejer_n": Status.PASS}}, {}, 1, "picard.fejer_n survives"),
        ({"a": ALL_KILLED | {"picard.fejer_n": Status.ERROR}}, {}, 1, "picard.fejer_n survives"),
        ({"a": ALL_KILLED, "b": build_column(Status.PASS)}, {}, 1, "b kills no mutant"),
        ({"a": build_column(Status.FAIL, Status.INCONCLUSIVE)}, {}, 1, "control.unchanged is correct, but a does not"),
        ({"a": ALL_KILLED}, {"b": "timeout"}, 2, "b returned no result: timeout"),
        ({"a": ALL_KILLED, "b": NOT_RUN}, {}, 0, "Not run: b"),
        ({"a": dict.fromkeys(MUTANTS, Status.FAIL), "b": NOT_RUN}, {}, 1, "no claim ran on control.unchanged"),
    ],
)
def test_exit_code_and_message(table, errors, exit_code, message, capsys):
    matrix = build_matrix(table, errors)
    show_matrix(matrix)
    assert matrix.exit_code == exit_code
    assert message in capsys.readouterr().out


def test_control_on_which_no_claim_ran_is_not_shown_as_passing(capsys):
    show_matrix(build_matrix({"a": {key: ALL_KILLED[key] for key in ALL_KILLED if key != "control.always_fft"}}, {}))
    output = capsys.readouterr().out
    assert f"{len(CONTROLS) - 1} of {len(CONTROLS)} controls pass" in output
    assert [line.split()[:2] for line in output.splitlines() if "control.always_fft:" in line] == [["NOT", "RUN"]]


def test_command_with_one_claim_reports_its_kills_and_exits_1(run_cli, monkeypatch):
    monkeypatch.setattr(execution, "get_subject_claims", lambda: [CLAIMS["lattice.points"]])
    result = run_cli("mutants", "--json", "--device", "cpu")
    matrix = json.loads(result.stdout)
    assert (result.returncode, matrix["errors"]) == (1, {})
    assert {row["id"]: row["killed_by"] for row in matrix["mutants"]}["lattice.points_overflow"] == ["lattice.points"]
    assert "control.plain_recurrence" in matrix["unchecked_controls"]
    assert "control.unchanged" not in matrix["unchecked_controls"]
