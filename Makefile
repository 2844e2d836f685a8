# make demo                  lint the bundled example (no torch needed)
# make check                 run every check and test
# make check VENV=path       the same, in an environment that already exists
# make test PYTEST_FLAGS='-m "not installs"'
#                            leave out the three tests that need the package index
# make test-without-torch PYTHON=python3.13
#                            run the tests that need no torch, on another Python
# make vsix                  test and build the VS Code extension (needs Node 20)
# make test-torchvision      compare the tables with torchvision, which `make test` skips

PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
TORCHVISION ?= torchvision==0.28.0
PYTEST_FLAGS ?= -n 2

BIN = $(VENV)/bin
PYTHON_VERSION := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
BARE = .venv-$(PYTHON_VERSION)

.PHONY: demo check lint test test-torchvision test-without-torch vsix clean

# Exit status 1 means findings, which is what the example is for.
demo: .venv-demo/.installed
	.venv-demo/bin/torchlint fixtures/example/train.py; test $$? -eq 1

check: lint test

# An environment that was named is used as it is. Only the default one is set up.
READY = $(if $(filter .venv,$(VENV)),.venv/.installed)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Many tests start the command, which without bytecode takes three times as long.
test: $(READY)
	$(BIN)/python -m compileall -q torchlint
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

# It is kept out of the environment, where it would ask for another build of torch.
test-torchvision: $(READY)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv-vision '$(TORCHVISION)'
	PYTHONPATH=.venv-vision $(BIN)/python -m pytest tests/model/test_loading.py

test-without-torch: $(BARE)/.installed
	$(BARE)/bin/python -m pytest $(PYTEST_FLAGS)

vsix:
	cd editors/vscode && npm install --no-audit --no-fund && npm test && npm run package

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check '$(TORCH)'
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

.venv-demo/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(BARE)/.installed: pyproject.toml
	$(PYTHON) -m venv $(BARE)
	$(BARE)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[test]'
	touch $@

clean:
	rm -rf .venv .venv-* build dist .*_cache .hypothesis
