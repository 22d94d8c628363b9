# Every target sets up what it needs in .venv; only Python 3.10+ and C and C++ compilers must be there.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
PEERS := faiss fasttext gensim model2vec ot spacy torch
KERNELS := $(shell find src_c -type f)

.PHONY: demo peers test guides lint docs packages sanitize benchmark quality clean

demo: .venv/built
	$(BIN)/fastvec demo

# make test [ARGS="tests/text -k phrases"]
test: .venv/built-all peers
	$(BIN)/python -m pytest -q $(ARGS)

# Rewrites the outputs and pictures of the tutorial and the guides: make guides [ARGS="search maps"]
guides: .venv/built peers
	$(BIN)/python -m tests.docs.pages $(ARGS)

lint: .venv/built .venv/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter %.pyx %.pxd %.pxi,$(KERNELS))
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest fastvec._native --mypy-config-file pyproject.toml \
		--allowlist .ci/stubtest-allowlist

# The manual as a site, in build/docs/html. A warning fails the build.
docs: .venv/built .venv/extra-docs
	$(BIN)/sphinx-build -M html docs build/docs --quiet --fail-on-warning

packages: .venv/extra-packages
	.ci/packages

sanitize: .venv/built peers
	tests/sanitized -m pytest -q -s

# make benchmark DATA=folder [ARGS="'word2vec/*' --glove folder"]
benchmark: .venv/built .venv/extra-benchmark .venv/extra-benchmark-index .venv/extra-torch
	$(BIN)/python -m benchmarks $(DATA) $(ARGS)

# make quality DATA=folder ARGS="--glove folder [pattern ...]"
# BLAS's threads slow the peers down on such small matrices.
quality: .venv/built .venv/extra-benchmark .venv/extra-torch
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.quality $(DATA) $(ARGS)

clean:
	rm -rf .venv build dist fastvec.egg-info docs/reference/generated
	find fastvec -name '*.so' -delete

.venv/created:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1"
	touch $@

.venv/installed: .venv/created pyproject.toml
	$(BIN)/pip install -q --no-compile "setuptools>=77" "Cython>=3.3" scipy
	FASTVEC_BUILD_ISA=host $(BIN)/pip install -q --no-compile --no-build-isolation -e .
	touch $@

# The kernels for this processor. The tests also need those of the other instruction sets.
.venv/built: .venv/installed setup.py $(KERNELS)
	FASTVEC_BUILD_ISA=host $(BIN)/python setup.py -q build_ext --inplace
	touch $@

.venv/built-all: .venv/built
	$(BIN)/python setup.py -q build_ext --inplace
	touch $@

.PRECIOUS: .venv/extra-%
.venv/extra-%: .venv/created pyproject.toml
	$(BIN)/pip install -q --group $*
	touch $@

peers: .venv/extra-test
	@for peer in $(PEERS); do \
		$(MAKE) -s .venv/extra-$$peer >.venv/$$peer.log 2>&1 || \
		echo "The tests that need $$peer will be skipped: .venv/$$peer.log says why it did not install."; \
	done
