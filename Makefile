# Every target sets up what it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
BIN = $(VENV)/bin
TORCH ?= torch==2.13.0

.PHONY: demo install test test-slow lint

demo: install
	@out=$$(mkdir -p runs && mktemp -d runs/demo-XXXX) && set -x && \
	$(BIN)/chinese-ten train --deals 30000 --out $$out && \
	$(BIN)/chinese-ten eval $$out/final.safetensors --against greedy --deals 5000

install: $(VENV)/.base

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m "not slow"

# Frameworks, the browser and many processes; then the environment again on the lowest versions
# of gymnasium and pettingzoo that we support, where RLlib lives too.
test-slow: $(VENV)/.frameworks $(LOWEST)/.ready
	$(BIN)/pytest -m slow
	$(LOWEST)/bin/pytest tests/env tests/frameworks/test_rllib.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "$(TORCH)"
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/pip install -q -e ".[dev,render,play]"
	touch $@

$(VENV)/.frameworks: $(VENV)/.dev
	$(BIN)/pip install -q -e ".[sb3,torchrl,tianshou,openspiel]"
	touch $@

$(LOWEST)/.ready: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install -q "$(TORCH)"
	$(LOWEST)/bin/pip install -q -e ".[render,rllib]" pytest hypothesis gymnasium==1.2.2 "pettingzoo==1.26.*"
	touch $@
