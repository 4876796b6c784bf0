# `make run TORCH=cpu` takes that build of PyTorch. See docs/installing.md.
TORCH ?=

ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
INSTALL := $(BIN)/python -m pip install $(if $(TORCH),--extra-index-url https://download.pytorch.org/whl/$(TORCH))

.PHONY: run test test-firefox lint

run: .venv/.installed
	$(BIN)/posable edit $(ARGS)

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

test-firefox: .venv/.installed-dev .venv/playwright-for-firefox
	PYTHONPATH=.venv/playwright-for-firefox $(BIN)/pytest tests/web --browser firefox -m main_flow $(ARGS)

# Playwright 1.66 sends commands that Firefox ESR 153 does not know.
.venv/playwright-for-firefox: | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --target $@ playwright==1.58.0

# The last line needs Node.js.
lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes --package typescript@5.9 tsc --project tsconfig.json

# Either fault would leave a .venv that can never be installed into, so they are ruled out first.
.venv/pyvenv.cfg:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('posable needs Python 3.11 or later, and $(PYTHON) is %d.%d. Name another: make PYTHON=python3.12' % sys.version_info[:2])"
	@$(PYTHON) -c "import sys, importlib.util as u; u.find_spec('ensurepip') or sys.exit('$(PYTHON) cannot make environments. On Debian and Ubuntu, install python3-venv.')"
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) --editable ".[export,heic,video]"
	touch $@

.venv/.installed-dev: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/.installed
