# The version in .python-version has a build of every development dependency. `make report` also runs on later ones.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(if $(shell python$(PYTHON_VERSION) -V 2> /dev/null),python$(PYTHON_VERSION),python3)
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
CORE_STAMP := .venv/core.stamp
DEVELOPMENT_STAMP := .venv/development.stamp

.PHONY: report test sweep power lint docs bench install bytecode

# Options go in ARGS: make report ARGS="--profile ci"
report: bytecode
	$(BIN)/fnocheck run $(ARGS)

test: $(DEVELOPMENT_STAMP) bytecode
	$(BIN)/pytest -n auto $(ARGS)

sweep: $(DEVELOPMENT_STAMP) bytecode
	$(BIN)/pytest -n auto -m sweep $(ARGS)

power: $(DEVELOPMENT_STAMP) bytecode
	$(BIN)/python tests/power/run.py $(ARGS)

lint: $(DEVELOPMENT_STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(DEVELOPMENT_STAMP)
	$(BIN)/python docs/generate.py
	$(BIN)/sphinx-build --builder html --fresh-env --fail-on-warning --quiet docs build/site

bench: $(DEVELOPMENT_STAMP)
	$(BIN)/python benchmarks/run.py $(ARGS)

install: $(DEVELOPMENT_STAMP)

# Where PYTHONDONTWRITEBYTECODE is set, each worker process would otherwise compile the source again.
bytecode: $(CORE_STAMP)
	@$(BIN)/python -m compileall -q fnocheck impl properties reference reports

.venv/pyvenv.cfg: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(PYTHON_VERSION)".split("."))) and "fnocheck needs Python $(PYTHON_VERSION), but $(PYTHON) is " + sys.version.split()[0] + "; run make PYTHON=/path/to/python$(PYTHON_VERSION)")'
	$(PYTHON) -m venv --clear .venv

$(CORE_STAMP): .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(PIP_INSTALL) --editable .
	@touch $@

# torchfsm requires vape4d, which has no wheel for this Python and which only its plots import.
$(DEVELOPMENT_STAMP): $(CORE_STAMP)
	@$(BIN)/python -c 'import sys; sys.exit(not sys.version.startswith("$(PYTHON_VERSION).") and "the development dependencies need Python $(PYTHON_VERSION), but .venv has " + sys.version.split()[0] + "; install python$(PYTHON_VERSION) and remove .venv")'
	$(PIP_INSTALL) --editable '.[test,lint,docs,exponax,jax,neuraloperator,onnx,py-pde]'
	$(PIP_INSTALL) --no-deps torchfsm
	@touch $@
