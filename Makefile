PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
RELEASES := 0.1.8 0.1.9 0.1.10 0.1.11
# Mooncake's wheels share their files, so the one that is installed stays.
has = $(wildcard .venv/lib/*/site-packages/mooncake_transfer_engine$(1)-*.dist-info)
MOONCAKE = mooncake$(if $(call has,_cuda13),-cuda13,$(if $(call has,),-cuda12))
# Names any files that import each other in a circle. import-linter's acyclic_siblings misses those through an __init__.py.
NO_CIRCLES := import graphlib, grimp; graph = grimp.build_graph('tqperf'); \
	graphlib.TopologicalSorter({name: graph.find_modules_directly_imported_by(name) for name in graph.modules}).prepare()

.PHONY: run test test-system test-rdma lint reference docs setup setup-dev setup-system setup-cuda12 setup-cuda13

# make run ARGS="nightly scales=[small]"
run: setup
	$(BIN)/tqperf run $(ARGS)

test: setup-dev
	$(BIN)/pytest -m "not system" $(ARGS)

# Faults, two nodes, other releases, deployments and object storage.
test-system: setup-system
	PATH="$(CURDIR)/.tools/seaweedfs/bin:$$PATH" $(BIN)/pytest -m system $(ARGS)

# Mooncake over real verbs, in an emulated guest. It is too slow for .ci/run.
test-rdma: setup-dev
	tests/rdma/guest.sh $(BIN)/python -m pytest -v tests/rdma \
		--confcutdir tests/rdma --disable-plugin-autoload --basetemp /out/tests $(ARGS)

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy tqperf
	$(BIN)/lint-imports
	$(BIN)/python -c "$(NO_CIRCLES)"
	$(BIN)/python docs/tools/reference.py --check

# Writes docs/reference/ from the code.
reference: setup-dev
	$(BIN)/python docs/tools/reference.py

# The manual as a site that needs no network. A link or an anchor that leads nowhere fails it.
docs: .venv/.docs
	$(BIN)/sphinx-build --quiet --fresh-env --nitpicky --fail-on-warning --conf-dir docs/tools . build/site
	cp build/site/README.html build/site/index.html
	@echo "Open build/site/index.html"

setup: .venv/.base
setup-dev: .venv/.dev
setup-system: .venv/.dev .tools/releases/.done .tools/seaweedfs/bin/weed .tools/prometheus/usr/bin/promtool .tools/speedscope/.done

setup-cuda12 setup-cuda13: setup-%: setup
	$(BIN)/pip uninstall --quiet --yes $(addprefix mooncake-transfer-engine,-non-cuda -cuda13) mooncake-transfer-engine
	$(INSTALL) --editable ".[mooncake-$*]"

.venv/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	$(INSTALL) --editable ".[$(MOONCAKE)]" || echo "Mooncake could not be installed; SimpleStorage still runs."
	$(BIN)/python -m compileall -q tqperf tqperf/flows tqperf/tasks
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable ".[dev,darshan,$(MOONCAKE),raystore,yuanrong]"
	touch $@

.venv/.docs: .venv/.base
	$(INSTALL) --editable ".[docs]"
	touch $@

.tools/releases/.done: Makefile | .venv/.base
	for release in $(RELEASES); do $(BIN)/pip download --quiet --no-deps --dest $(@D) transferqueue==$$release || exit; done
	touch $@

.tools/seaweedfs/bin/weed:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/seaweedfs" --channel conda-forge seaweedfs=4.18

# Only unpacked, since installing it would start a server. Newer distributions have promtool as a package of its own.
.tools/prometheus/usr/bin/promtool:
	mkdir -p .tools/prometheus
	cd .tools/prometheus && apt-get download -qq '?name(^prometheus$$) | ?name(^promtool$$)'
	cd .tools/prometheus && for package in *.deb; do dpkg --extract $$package . || exit; done

.tools/speedscope/.done:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge nodejs=22
	PATH="$(CURDIR)/$(@D)/bin:$$PATH" npm install --silent --prefix $(@D) speedscope@1.25.0
	touch $@
