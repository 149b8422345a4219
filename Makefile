# Each target installs its dependencies into .venv and .tools. `make PYTHON=/path/to/python` selects the interpreter.
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/has-demo
	$(BIN)/dga-monitor demo $(ARGS)

test: .venv/has-dev
	@sh tests/get-servers.sh
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-dev .venv/has-bench
	@sh tests/get-servers.sh
	$(BIN)/python -m benchmarks $(ARGS)

# Recreate a .venv that is incomplete or has an unsupported Python.
ifeq ($(shell test -x $(BIN)/pip && PYTHON=$(BIN)/python sh deploy/find-python.sh 2>/dev/null),)
.PHONY: .venv/pyvenv.cfg
endif

.venv/pyvenv.cfg:
	@python=$$(sh deploy/find-python.sh) || exit; \
	echo "$$([ -d .venv ] && echo Recreating || echo Creating) .venv with $$python"; \
	"$$python" -m venv --clear .venv || { echo "Install the venv package of $$python (python3.15-venv)" >&2; exit 1; }

.venv/has-%: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --disable-pip-version-check --only-binary :all: --constraint constraints.txt --editable '.[$*]'
	@$(BIN)/python -m compileall -q monitor
	@touch $@
