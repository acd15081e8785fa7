"""The command group `fnocheck lattice`."""

import errno
import json
import os
from decimal import Decimal, localcontext
from fractions import Fraction

import pytest

from fnocheck import impl
from fnocheck.output import reserve_file

WRITING_COMMANDS = [
    "search --dim 2 --bound 9 --out",
    "build --dim 2 --points 64 --out",
    "search --dim 2 --bound 9 --plot",
    "modes --dim 2 --bound 9 --plot",
    "check --z 1,13 --points 34 --bound 9 --plot",
]


@pytest.fixture
def run_lattice(run_cli):
    return lambda line, *arguments: run_cli("lattice", *line.split(), *arguments)


@pytest.fixture
def get_json(run_lattice):
    return lambda line, *arguments: json.loads(run_lattice(line, *arguments, "--json").stdout)


@pytest.fixture
def _forbid_computation(monkeypatch):
    def fail(*arguments):
        pytest.fail("the computation started")

    for name in ("lattice.cbc.Orbits", "lattice.search._BacktrackingSearch", "lattice.search.find_greedy_lattice"):
        monkeypatch.setattr(f"fnocheck.impl.{name}", fail)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("--dim 2 --bound 9 --omega 1", 33),
        ("--dim 2 --bound 4096 --omega 3", 49),
        ("--dim 2 --bound 15 --omega 1 --rho 3/5,0.6", 25),
        ("--dim 4 --bound 36 --omega 1 --rho 1,1/4,1/9,1/16", 73),
        ("--dim 2 --bound 9 --box", 361),
    ],
)
def test_modes_counts_the_index_set(options, size, get_json):
    assert get_json(f"modes {options}")["size"] == size


def test_check_exits_1_and_plots_the_collision(tmp_path, run_lattice):
    result = run_lattice("check --z 1,721 --points 64 --dim 2 --bound 9 --omega 1 --json --plot", tmp_path / "plot.png")
    assert (result.returncode, json.loads(result.stdout)["collision"]) == (1, [[-3, 1], [1, -3]])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert run_lattice("check --z 1,721 --points 128 --bound 9").returncode == 0


def test_error_has_30_digits(get_json):
    assert get_json("error --z 1,721 --points 1024 --alpha 2")["squared_error"] == "3.44114404796694017049786683501e-15"


def test_built_vector_is_read_by_the_other_commands(tmp_path, get_json):
    built = get_json("build --dim 6 --points 251 --alpha 2 --decay 2 --out", tmp_path / "z.txt")
    exact = Fraction(get_json("error --alpha 2 --decay 2 --vector", tmp_path / "z.txt")["squared_error"])
    assert float(exact) == pytest.approx(built["squared_error"], rel=5e-3, abs=0)
    assert get_json("check --dim 2 --bound 9 --vector", tmp_path / "z.txt")["reconstructing"] is True


@pytest.mark.parametrize("kind", ["pod", "spod --alpha 2", "spatial --alpha 2", "product --embedded-from 16"])
def test_build_returns_distinct_components(kind, get_json):
    assert len(set(get_json(f"build --dim 3 --points 128 --scale 2/5 --decay 2 --kind {kind}")["z"])) == 3


def test_search_finds_the_34_point_lattice(get_json):
    assert get_json("search --dim 2 --bound 9") == {"z": [1, 13], "points": 34, "size": 33}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("modes --dim 2 --bound 9 --rho 1", "weights must have length dim = 2"),
        ("modes --dim 40 --bound 9", "modes in dimension 40 is"),
        ("check --z 1,x --points 8 --bound 1", "'x' is not a valid integer"),
        ("check --z 1,2 --bound 1", "--z with --points"),
        ("check --z 1,2 --points 8 --dim 3 --bound 1", "the dimension must be an integer in [1, 2]"),
        ("error --z 1,2 --points 8 --alpha 0", "alpha must be in [1, 8]"),
        ("error --z 1,2 --points 2147483647", "size must be in [1, 4194304]"),
        ("error --z 1,2 --points 8 --weights 1", "a weight for each axis"),
        ("check --z 1,721 --points 64 --bound 9 --rho 1", "z has 2 components, but --rho has 1"),
        ("check --z 1,721 --points 64 --bound 9 --rho 1,1,1", "z has 2 components, but --rho has 3"),
        ("check --z 1,721 --points 64 --bound 9 --dim 0 --rho 1", "in [1, 2], got 0"),
        ("check --z 1,721 --points 64 --bound 9 --box --rho 1", "--box cannot be combined"),
        ("search --dim 2 --bound 9 --box --omega 2", "--box cannot be combined"),
        (f"check --z {'1,' * 128}1 --points 64 --bound 1", "select the leading components with --dim"),
        ("error --z 1,2 --points 8 --weights 1,1 --decay 2", "--weights cannot be combined"),
        ("build --dim 2 --points 8 --decay -1", "--decay must be a non-negative rational"),
        ("build --dim 2 --points 8 --decay nan", "--decay must be a non-negative rational"),
        ("build --dim 2 --points 8 --decay 32.5", "--decay must be at most 32"),
        ("build --dim 2 --points 8 --scale 1e999", "weight 1 is outside the range of float64"),
        ("build --dim 2 --points 12", "a prime or a power of two"),
        ("build --dim 2 --points 8 --kind spod --lambda 0", "lambda must be above"),
    ],
)
def test_invalid_usage_exits_2_with_the_cause(line, cause, run_lattice):
    result = run_lattice(line)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_check_uses_and_reports_every_component(tmp_path, run_lattice, get_json):
    (tmp_path / "z.csv").write_text("1,721\n")
    result = run_lattice("check --points 64 --bound 9 --vector", tmp_path / "z.csv")
    assert (result.returncode, result.stdout.splitlines()[0]) == (1, "z = 1,17 with 64 points")
    assert get_json("check --z 1,721,5 --dim 2 --rho 1,1 --points 1024 --bound 9")["z"] == [1, 721]


@pytest.mark.parametrize("line", ["search --dim 2 --bound 9", "build --dim 2 --points 64", "build --dim 1 --points 7"])
@pytest.mark.parametrize("output_format", ["", " --json"])
def test_standard_output_is_a_vector_file(line, output_format, tmp_path, run_lattice, get_json):
    (tmp_path / "z.txt").write_text(run_lattice(line + output_format).stdout)
    expected = get_json(line)
    assert impl.read_vector(tmp_path / "z.txt").lattice() == impl.Lattice(expected["z"], expected["points"])


@pytest.mark.parametrize("decay", ["1.5", "3/2"])
def test_fractional_decay_equals_its_listed_weights(decay, get_json):
    with localcontext(prec=60):
        weights = ",".join(str(Decimal(j) ** Decimal("-1.5")) for j in range(1, 5))
    for line in ("build --dim 4 --points 251", "error --z 1,70,104,89 --points 251"):
        assert get_json(f"{line} --decay {decay}") == get_json(f"{line} --weights {weights}")


def test_build_reports_an_option_that_the_kind_does_not_use(run_lattice):
    assert "--lambda has no effect with --kind product" in run_lattice("build --dim 2 --points 8 --lambda 1").stderr
    assert not run_lattice("build --dim 2 --points 8 --lambda 1 --kind pod").stderr


@pytest.mark.usefixtures("_forbid_computation")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("build --dim 65536 --points 16777216", "points times dimension is 1099511627776"),
        ("build --dim 32768 --points 1048576", "in float64"),
        ("build --dim 100 --points 16777216", "beyond float64"),
        ("build --dim 1000 --points 1048576 --alpha 2 --embedded-from 8", "beyond float64"),
        ("build --dim 20000 --points 1024 --kind pod --decay 2", "times (1 + a^2 s / 8)"),
        ("build --dim 100 --points 1048576 --kind spod --alpha 2", "points times orders"),
        ("build --dim 65537 --points 8", "--dim must be"),
        ("search --dim 2 --bound 9 --points 1000000000", "in [1, 67108864]"),
        ("search --dim 2 --bound 9 --points 32", "each mode needs a point"),
    ],
)
def test_input_above_a_limit_is_rejected_before_computing(line, cause, run_lattice):
    result = run_lattice(line)
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.usefixtures("_forbid_computation")
@pytest.mark.parametrize("line", WRITING_COMMANDS)
@pytest.mark.parametrize("content", [b"notes", b"# lattice\n2 # dimensions\n34 # points\n1\n13\n", b"\x89PNG\r\n"])
def test_foreign_output_file_is_rejected_before_computing(line, content, tmp_path, run_lattice):
    (tmp_path / "file").write_bytes(content)
    result = run_lattice(line, tmp_path / "file")
    assert (result.returncode, result.stdout, (tmp_path / "file").read_bytes()) == (2, "", content)
    assert "was not written by fnocheck" in result.stderr


@pytest.mark.parametrize("option", ["--out", "--plot"])
def test_own_output_is_replaced_and_survives_a_full_disk(option, tmp_path, run_lattice, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    run_lattice(f"search --dim 1 --bound 1 {option}", path)
    content = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        assert run_lattice(f"search --dim 2 --bound 9 {option}", path).returncode == 2
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])
    assert run_lattice(f"search --dim 2 --bound 9 {option}", path).returncode == 0
    assert path.read_bytes() != content


def test_edited_or_locked_vector_file_is_not_replaced(tmp_path, run_lattice):
    path = tmp_path / "z.txt"
    assert "different files" in run_lattice("search --dim 2 --bound 9 --out", path, "--plot", path).stderr
    with reserve_file(path, lambda _: True):
        assert "is locked" in run_lattice("search --dim 2 --bound 9 --out", path).stderr
    run_lattice("search --dim 2 --bound 9 --out", path)
    path.write_text(path.read_text() + "# used in run 7\n")
    assert run_lattice("search --dim 2 --bound 4 --out", path).returncode == 2
    assert path.read_text().endswith("run 7\n")
