# Each target sets up what it needs in $(VENV).
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test browser gpu

demo: $(VENV)/.train
	$(BIN)/netc build specs/alexnet.yaml
	$(BIN)/python -c "from PIL import Image; Image.radial_gradient('L').save('build/sample.jpg')"
	$(BIN)/netc run build/alexnet/model.onnx build/sample.jpg
	$(BIN)/netc train specs/xor.yaml
	$(BIN)/netc run build/xor/model.onnx specs/xor.csv

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests of web pages skip without this, or without Chromium on PATH.
browser: $(VENV)/.dev
	npm install --prefix $(VENV) --no-save --ignore-scripts --no-audit --no-fund \
		$$($(BIN)/python -c "from netc.backends.web import PACKAGE; print(PACKAGE)")

gpu: $(VENV)/.dev
	$(BIN)/python benchmarks/gpu.py $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# A stamp for each extra, so that it is installed again only when pyproject.toml changes.
$(VENV)/.train $(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[$(subst .,,$(@F))]"
	touch $@
