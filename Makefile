# Ray, which the tests need, has no build for Python 3.15.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
PRESET ?= quick
DATA ?= signs-drawn
OUT ?= runs/course
REPOSITORY ?=
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install

.PHONY: reproduce lab site test kills

reproduce: .venv/plain.installed
	$(BIN)/augkit reproduce --out "$(OUT)" --preset "$(PRESET)" --data "$(DATA)"

lab: .venv/all.installed
	$(BIN)/augkit course runs/notebooks
	$(BIN)/jupyter lab runs/notebooks

site: .venv/all.installed
	$(BIN)/python tools/publish.py --repository "$(REPOSITORY)"

test: .venv/all.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

kills: .venv/all.installed
	AUGKIT_KILLS=67 $(BIN)/pytest tests/test_faults.py -k killed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/plain.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/all.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable ".[lab,hub,ray,site,test]"
	touch $@ .venv/plain.installed
