# Every target does its own set-up, given Rust 1.100 and Python 3.14.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PYO3_PYTHON := $(BIN)/python
unexport MAKEFLAGS MFLAGS
# The tests start Python many times, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build test-build demo lint lint-rust lint-python test test-rust prepare-pytest test-extras bench bench-calls format

$(BIN)/maturin:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip maturin

# gensim has no wheel for Python 3.14, and the C files in its source package are too old for it, so
# Cython makes them again. The package lacks the source of its edit distances, which nothing here uses.
$(VENV)/gensim: | $(BIN)/maturin
	rm -rf $@-source && mkdir $@-source
	$(BIN)/python -m pip download --quiet --no-deps --no-binary gensim --dest $@-source gensim==4.4.0
	tar -xzf $@-source/*.tar.gz -C $@-source --strip-components 1 --exclude '*.c' --exclude '*.cpp'
	echo 'FastSS = editdist = None' > $@-source/gensim/similarities/fastss.pyx
	$(BIN)/python -m pip install --quiet --no-compile $(abspath $@-source)
	rm -r $@-source && touch $@

# Few of these packages' modules are ever imported, so each is compiled on first use.
$(VENV)/group-%: pyproject.toml | $(VENV)/gensim
	$(BIN)/python -m pip install --quiet --no-compile --group $*
	touch $@

# A second environment, because tokenizers 1.x and 0.23 exclude each other.
$(VENV)-peers/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --upgrade pip
	$(@D)/bin/python -m pip install --quiet --group fast-tokenizers
	touch $@

# Only its rank files are used, so its dependencies are left out.
$(VENV)/rank-files: | $(BIN)/maturin
	$(BIN)/python -m pip install --quiet --no-deps llama-models
	touch $@

build: | $(BIN)/maturin
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release --quiet

# Unlike a release build, it shares its libraries with the Rust tests.
test-build: | $(BIN)/maturin
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --quiet

demo: build
	$(BIN)/lexmill demo

lint: lint-rust lint-python

lint-rust: | $(BIN)/maturin
	cargo fmt --all --check
	rustfmt --check --edition 2024 fuzz/targets/*.rs
	cargo clippy --workspace --all-targets --locked -- -D warnings

lint-python: $(VENV)/group-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test-rust: lint-rust
	cargo test --workspace --locked

# A make of its own, so that only one pip at a time writes to the environment.
prepare-pytest:
	$(MAKE) lint-python $(VENV)/rank-files test-build

# Much of each half uses one core, so the two run side by side.
test: | $(BIN)/maturin
	$(MAKE) --jobs 2 test-rust prepare-pytest
	$(BIN)/pytest --numprocesses 2

test-extras: test-build $(VENV)/group-test-extras
	$(BIN)/pytest tests/extras

bench: build $(VENV)/group-bench $(VENV)/rank-files $(VENV)-peers/ready
	$(BIN)/python benches/corpora.py
	$(BIN)/python benches/run.py --fast-python $(VENV)-peers/bin/python '$(ROWS)'

bench-calls: build $(VENV)/group-bench
	$(BIN)/python benches/corpora.py
	$(BIN)/python benches/every_call.py '$(ROWS)'

format: $(VENV)/group-test
	cargo fmt --all
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
