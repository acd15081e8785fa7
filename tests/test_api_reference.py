"""Every public name is in the API reference, with a complete docstring whose examples run."""

import doctest
import importlib
import inspect
import io
import pkgutil
import re
from pathlib import Path

import pytest
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
PUBLIC_MODULES = ("fnocheck", "fnocheck.impl", "fnocheck.reference", "fnocheck.properties")


def collect_public_objects():
    """Map qualified names to objects, for the exports of `PUBLIC_MODULES` and the names that the manual imports."""
    names = [f"{module}.{name}" for module in PUBLIC_MODULES for name in importlib.import_module(module).__all__]
    for page in sorted(DOCS_DIRECTORY.glob("*.md")):
        imports = re.findall(r"^from (fnocheck\.[\w.]+) import (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
        names += (f"{module}.{name}" for module, imported_names in imports for name in imported_names.split(", "))
    objects = {}
    for name in names:
        value = pkgutil.resolve_name(name)
        is_reexport = any(value is earlier_value for earlier_value in objects.values())
        if not is_reexport:
            objects[name] = value
    return objects


PUBLIC_OBJECTS = collect_public_objects()
PUBLIC_FUNCTIONS = {name: value for name, value in PUBLIC_OBJECTS.items() if inspect.isroutine(value)}
DOCTESTS = [
    test
    for name, value in PUBLIC_OBJECTS.items()
    for test in doctest.DocTestFinder().find(value, name, globs={})
    if test.examples
]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # Sphinx warns about its own extensions.
def test_api_reference_has_every_public_name(tmp_path):
    # autodoc_preserve_defaults would replace the signatures of the library's functions for the rest of the process.
    overrides = {"root_doc": "api/index", "include_patterns": ["api/*"], "autodoc_preserve_defaults": False}
    with docutils_namespace():
        app = Sphinx(DOCS_DIRECTORY, DOCS_DIRECTORY, tmp_path, tmp_path, "dummy", overrides, None, io.StringIO())
        app.build()
    documented_names = app.env.domains.python_domain.objects
    assert [name for name in PUBLIC_OBJECTS if name not in documented_names] == []


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_public_function_documents_its_parameters_and_result(name):
    signature = inspect.signature(PUBLIC_FUNCTIONS[name])
    sections = dict(re.findall(r"^(\w+):\n((?: .*\n?)+)", inspect.getdoc(PUBLIC_FUNCTIONS[name]), re.MULTILINE))
    assert re.findall(r"^ {4}\**(\w+):", sections.get("Parameters", ""), re.MULTILINE) == list(signature.parameters)
    assert "Returns" in sections or signature.return_annotation is None
    assert ">>>" in sections.get("Examples", "")


@pytest.mark.parametrize("test", DOCTESTS, ids=lambda test: test.name)
def test_docstring_example_passes(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test.globs["__name__"] = "__main__"
    assert doctest.DocTestRunner(verbose=False).run(test).failed == 0
