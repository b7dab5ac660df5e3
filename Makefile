PYTHON ?= python3
BIN := .venv/bin
GENERATED := crds charts/memql/definitions
PROTO := memql/effects/workers/worker
PROTOC = $(BIN)/python -m grpc_tools.protoc -Iengine --python_out=$(1) --pyi_out=$(1) $(PROTO).proto

.PHONY: help demo test chaos fuzz bench bench-wide soak bench-cluster lint generate verify constraints cluster cluster-down e2e

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "%-15s%s\n", $$1, $$2}'

demo: .venv/.engine ## Run the shop example from end to end, on the embedded database
	@$(BIN)/python examples/shop/demo.py

test: .venv/.dev ## Run the tests that need only the embedded database
	$(BIN)/pytest --numprocesses auto tests/unit

chaos: .venv/.dev ## Break loaded engines and check the guarantees; takes SEED and FAULTS
	$(BIN)/python -m tests.chaos $(if $(SEED),--seed $(SEED)) $(if $(FAULTS),--faults $(FAULTS))

fuzz: .venv/.dev ## Fuzz the parsers and the API for longer than the tests do
	FUZZ_EXAMPLES=20000 $(BIN)/pytest --timeout 0 tests/unit/fuzz
	FUZZ_EXAMPLES=200 $(BIN)/pytest tests/e2e/test_api_fuzz.py

bench: .venv/.bench ## Measure against the peers, into build/bench.json
	$(BIN)/python -m benchmarks

bench-wide: .venv/.bench ## Measure each feature at a usual size and ten times it, into build/wide.json
	$(BIN)/python -m benchmarks.wide

soak: .venv/.bench ## Run a steady load for ten minutes, into build/soak.json
	$(BIN)/python -m benchmarks.soak

bench-cluster: .venv/.dev ## Measure the operator on a local cluster, into build/bench-cluster.json
	$(BIN)/python -m benchmarks.cluster

lint: .venv/.dev ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/.dev ## Write the CRDs from the models, and the workers' messages from their .proto
	$(call PROTOC,engine)
	for directory in $(GENERATED); do $(BIN)/python -m memql.resources.crds $$directory || exit; done

verify: .venv/.dev ## Fail if a generated file is out of date
	rm -rf build/crds
	$(BIN)/python -m memql.resources.crds build/crds
	@for directory in $(GENERATED); do \
	  diff -ru $$directory build/crds || { echo "$$directory is stale: run make generate"; exit 1; }; \
	done
	$(call PROTOC,build)
	@for file in $(PROTO)_pb2.py $(PROTO)_pb2.pyi; do \
	  cmp engine/$$file build/$$file || { echo "engine/$$file is stale: run make generate"; exit 1; }; \
	done

constraints: ## Pin the newest version of every dependency
	$(PYTHON) -m venv --clear build/newest
	build/newest/bin/pip install --quiet '.[dev,bench]' hatchling
	{ head -n 1 constraints.txt; build/newest/bin/pip freeze --exclude memql; } >build/constraints.txt
	mv build/constraints.txt constraints.txt

cluster: .venv/.engine ## Leave the shop example running on a local cluster
	hack/cluster up
	hack/cluster image localhost/memql:dev .
	PATH="$(CURDIR)/$(BIN):$$PATH" hack/deploy-example

cluster-down: ## Delete the local cluster
	hack/cluster down

e2e: .venv/.dev ## Run the tests that need a cluster or other servers
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/e2e/cluster tests/e2e
	$(BIN)/pytest tests/e2e/cluster

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "MemQL needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

# Each stamp stands for one set of dependencies, so that the demo does not wait for the test tools.
.venv/.dev: EXTRAS := [dev]
.venv/.bench: EXTRAS := [bench]
.venv/.engine .venv/.dev .venv/.bench: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing MemQL$(EXTRAS) into .venv"
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.$(EXTRAS)'
	@touch $@ .venv/.engine
