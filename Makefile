PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/demo-ready
	$(BIN)/python -m homework.train
	$(BIN)/python -m homework.test > /dev/null
	$(BIN)/python -m grader homework
	@echo "The masks are in predictions.png."

test: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

.venv/demo-ready: requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

# The project itself is not installed: every command runs from this folder.
.venv/test-ready: .venv/demo-ready requirements-labs.txt requirements-dev.txt
	$(BIN)/python -m pip install -r requirements-labs.txt -r requirements-dev.txt
	touch $@
