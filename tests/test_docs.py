"""The manual agrees with the product: its examples run, its links and names exist, and generated pages are current."""

import re
import runpy
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import click
import pytest

from fnocheck.cli import main
from fnocheck.core.causes import Cause
from fnocheck.properties import CLAIMS
from fnocheck.properties.mutants import CONTROLS, MUTANTS

ROOT = Path(__file__).parents[1]
GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate.py"))
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def collect_code_blocks(language):
    """Return one pytest parameter for each page: its concatenated code blocks in `language` that have no title."""
    blocks_by_page = {path: re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL) for path, text in PAGES.items()}
    return [pytest.param("\n".join(blocks), id=path.name) for path, blocks in blocks_by_page.items() if blocks]


@pytest.mark.parametrize("file_name", GENERATOR["PAGE_RENDERERS"])
def test_generated_page_is_current(file_name):
    assert PAGES[ROOT / "docs" / file_name] == GENERATOR["PAGE_RENDERERS"][file_name](), "run make docs"


@pytest.mark.parametrize(
    ("topic", "numbers"),
    [
        ("picard", "3.1 3.2 3.3 4.1 4.2 5.1 5.3 6.1 7.2 7.3 7.4 B.1 D.1 F.1 F.2 F.3 F.10 F.11 F.12"),
        ("lattice", "1 2 3 4 5 6 7 8"),
    ],
)
def test_every_result_has_a_claim(topic, numbers):
    assert [name.split()[1] for name in GENERATOR["group_claims_by_result"](topic)] == numbers.split()


@pytest.mark.parametrize("code", collect_code_blocks("python"))
def test_python_examples_pass_their_assertions(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "assert " in code
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    runpy.run_path("example.py", run_name="example")


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/tutorial-*.md")), ids=lambda path: path.name)
def test_tutorial_runs_in_an_empty_directory(path, tmp_path, run_cli):
    """A block with a title is a file, an `sh` block is run, and a `text` block is part of the last output."""
    output = ""
    for language, title, text in re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', PAGES[path], re.DOTALL):
        if title:
            (tmp_path / title).write_text(text, encoding="utf-8")
        elif language == "text":
            assert text in output
        for line in text.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "fnocheck":
                result = run_cli(*arguments, cwd=tmp_path)
            else:
                assert program == "python"
                command = [sys.executable, *arguments]
                result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
            output = result.stdout + result.stderr
            expected_exit_code = int(line.partition("# exits with ")[2] or 0)
            assert result.returncode == expected_exit_code, f"{line}\n{output}"


@pytest.fixture
def parse_command(monkeypatch, tmp_path):
    """Return a function that validates a command line as click does, except that its files need not exist."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: self.coerce_path_result(value))

    def parse_arguments(arguments):
        command = main
        while isinstance(command, click.Group):
            name, *arguments = arguments
            command = command.commands[name]
        with command.make_context(command.name, arguments) as context:
            return context.params

    return parse_arguments


@pytest.mark.parametrize("code", collect_code_blocks("sh"))
def test_documented_commands_have_valid_options(code, parse_command):
    for words in (shlex.split(line, comments=True) for line in code.splitlines()):
        if words and words[0].endswith("fnocheck"):
            parse_command(list(takewhile(lambda word: word not in (">", "|", "&&"), words[1:])))


@pytest.mark.parametrize("line", ["run --profile bogus", "run --bogus", "run --seed x", "explain", "schema a b c"])
def test_invalid_command_does_not_parse(line, parse_command):
    with pytest.raises(click.UsageError):
        parse_command(line.split())


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_linked_files_exist(path):
    links = re.findall(r"\]\(([^)#:]+)[)#]", PAGES[path])
    assert [link for link in links if not (path.parent / link).exists()] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_named_claims_and_mutants_exist(path):
    named_ids = set(re.findall(r"`((?:picard|lattice|spectral|stepper|control)\.\w+)`", PAGES[path]))
    assert named_ids - {*CLAIMS, *MUTANTS, *CONTROLS} == set()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_named_source_paths_exist(path):
    packages = "benchmarks|fnocheck|impl|properties|reference|reports|tests"
    source_paths = re.findall(rf"`((?:{packages})/[\w./]*)`", PAGES[path])
    assert [source_path for source_path in source_paths if not (ROOT / source_path).exists()] == []


def test_architecture_names_existing_functions():
    steps = re.findall(r"^\| \d+ \| `(\w+)` \| `(.+?)` \|", PAGES[ROOT / "docs" / "architecture.md"], re.MULTILINE)
    assert steps
    for name, source_path in steps:
        assert re.search(rf"\b(def|class) {name}\b", (ROOT / source_path).read_text(encoding="utf-8")), name


def test_every_cause_is_documented():
    assert [cause for cause in Cause if f"`{cause}`" not in PAGES[ROOT / "docs" / "known.md"]] == []


def test_readme_lists_every_page():
    assert [path for path in ROOT.glob("docs/*.md") if f"(docs/{path.name})" not in PAGES[ROOT / "README.md"]] == []
