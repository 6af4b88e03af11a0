# Python 3.15 has no wheels of onnxruntime or cykooz.resizer yet.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
SERVING := $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),cuda,base)
# Type checkers and editors cannot read the package's folder mapping, so they follow these links.
LINKS := riceleaf/models riceleaf/service riceleaf/training
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate pyproject.toml

.PHONY: serve test lint install benchmark lock image-without-docker

serve: .venv/$(SERVING).installed
	$(BIN)/riceleaf serve $(ARGS)

# Spinning threads would take the cores from the other half of the tests.
test: .venv/dev.installed
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/dev.installed | $(LINKS)

$(LINKS):
	ln -s ../$(@F) $@

benchmark: .venv/benchmark.installed
	$(BIN)/python -m benchmarks.servers $(ARGS)

# The largest set is resolved first, and the others take its versions.
lock: .venv/dev.installed
	$(LOCK) --all-extras --group dev --group benchmark -o requirements/benchmark.txt
	$(LOCK) -c requirements/benchmark.txt --all-extras --group dev -o requirements/dev.txt
	$(LOCK) -c requirements/benchmark.txt --extra train -o requirements/train.txt
	$(LOCK) -c requirements/benchmark.txt --extra cuda -o requirements/cuda.txt
	$(LOCK) -c requirements/benchmark.txt -o requirements/base.txt

image-without-docker:
	deploy/build-with-buildah.sh

$(BIN)/pip: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' \
		|| { echo "riceleaf needs Python $(PYTHON_VERSION). Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv --clear .venv

# Few of its modules are ever imported. Those are compiled then, once, and not by every test's process.
unexport PYTHONDONTWRITEBYTECODE
.venv/dev.installed: PIP_FLAGS := --no-compile

.venv/%.installed: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet $(PIP_FLAGS) -r $<
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@
