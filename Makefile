# Every target sets up what it needs, in .venv. This needs a POSIX shell; see the README for Windows.
PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
BIN = $(VENV)/bin
TORCH ?= torch==2.13.0
# Errors only: pip would warn, for every package, of each local index that lacks it.
INSTALL = pip install -qq

.PHONY: demo install test test-slow test-frameworks test-lowest lint docs

demo: install
	@out=$$(mkdir -p runs && mktemp -d runs/demo-XXXX) && set -x && \
	$(BIN)/chinese-ten train --deals 30000 --out $$out && \
	$(BIN)/chinese-ten eval $$out/final.safetensors --against greedy --deals 5000

install: $(VENV)/.base

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m "not slow"

# The two halves share no environment and no compiled kernel, so they run side by side.
test-slow:
	$(MAKE) -j 2 $(if $(filter output-sync,$(.FEATURES)),--output-sync) test-frameworks test-lowest

# Frameworks, the browser and many processes.
test-frameworks: $(VENV)/.frameworks
	$(BIN)/pytest -m slow

# The lowest versions that pyproject.toml allows. RLlib runs here, as it pins the lowest gymnasium.
# Another numba compiles every kernel again, so this keeps to the tests that lean on a dependency.
test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/pytest -p no:cacheprovider tests/test_dependencies.py \
		tests/env/test_aec_contract.py tests/env/test_pettingzoo_forms.py \
		tests/env/test_one_seat.py tests/env/test_vector_env.py tests/env/test_matches.py \
		tests/env/test_library_contracts.py \
		tests/env/test_golden.py tests/env/test_kernel_cache.py tests/frameworks/test_rllib.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual and the API reference, as a site. A broken link or a malformed docstring is an error.
docs: $(VENV)/.docs
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning -c docs/site -d build/docs/.doctrees . build/docs
	@echo "Open build/docs/index.html"

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/$(INSTALL) "$(TORCH)"
	$(BIN)/$(INSTALL) -e .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/$(INSTALL) -e ".[dev,render,play]"
	touch $@

$(VENV)/.docs: $(VENV)/.base
	$(BIN)/$(INSTALL) -e ".[docs,sb3,openspiel]"
	touch $@

$(VENV)/.frameworks: $(VENV)/.dev
	$(BIN)/$(INSTALL) -e ".[sb3,torchrl,tianshou,openspiel]" shimmy
	touch $@

$(LOWEST)/.ready: pyproject.toml .ci/lowest_versions.py
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/$(INSTALL) "$(TORCH)"
	$(LOWEST)/bin/python .ci/lowest_versions.py render play rllib > $(LOWEST)/versions.txt
	$(LOWEST)/bin/$(INSTALL) --no-compile -r $(LOWEST)/versions.txt -e . pytest hypothesis
	touch $@
