PYTHON ?= python3
VENV ?= .venv
# Which PyTorch: auto (cuda if there is a GPU, and otherwise cpu), cpu, cuda, or own (the one that PYTHON has).
TORCH ?= auto
OWN_TORCH = $(filter own,$(TORCH))
CONSTRAINTS ?= $(if $(OWN_TORCH),/dev/null,constraints.txt)
BIN = $(VENV)/bin
INSTALL = bash scripts/suitesparse.sh $(BIN)/pip install -q -c $(CONSTRAINTS) -e
# Without an MPI library, an installed mpi4py stops PTMCMCSampler from importing.
comma := ,
MPI = $(if $(shell command -v mpirun),$(comma)mpi)
# The tests run side by side, one core each.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

.PHONY: demo test lint validate benchmark paper epta-priors test-lowest test-avx2 test-install

demo: $(VENV)/.package
	$(BIN)/python examples/demo.py $(if $(PULSAR),"$(PULSAR)")

test: $(VENV)/.dev
	$(PYTEST) -q $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

validate: $(VENV)/.dev
	$(PYTEST) -m validation -rP

benchmark: $(VENV)/.dev
	$(BIN)/python -m benchmarks.run $(ONLY)

paper: $(VENV)/.package
	$(BIN)/python -m benchmarks.paper $(if $(PULSAR),"$(PULSAR)")

epta-priors: $(VENV)/.package
	$(BIN)/python -m benchmarks.epta_priors

test-lowest:
	mkdir -p out
	sed -n 's/^    \([a-z0-9-]*\)[][a-z0-9]*>=/\1==/p' setup.cfg >out/lowest.txt
	$(MAKE) test VENV=.venv-lowest CONSTRAINTS=out/lowest.txt EXTRAS=,old-enterprise

# Rounding differs between processors: run the tests as one with AVX2, but no AVX-512, would.
test-avx2:
	NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR" OPENBLAS_CORETYPE=Haswell \
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 \
	$(MAKE) test

test-install: $(VENV)/.dev
	bash scripts/check_install.sh $(abspath $(BIN)/python)

$(VENV)/.package: setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(if $(OWN_TORCH),--system-site-packages) $(VENV)
	$(BIN)/python scripts/install_torch.py $(TORCH) $(CONSTRAINTS)
	$(INSTALL) .
	touch $@

$(VENV)/.dev: $(VENV)/.package $(shell command -v mpirun)
	$(INSTALL) '.[dev,dask,pint$(MPI)$(EXTRAS)]'
	touch $@
