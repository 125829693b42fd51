PYTHON ?= python3
DATA ?= starter
BIN := $(CURDIR)/.venv/bin
READY := .venv/.ready
# The GitHub workflow reads the version from here. A Quarto on the PATH is used only if it has that version.
QUARTO_VERSION := 1.9.38
QUARTO := $(if $(filter $(QUARTO_VERSION),$(shell quarto --version 2>/dev/null)),,.venv/quarto-$(QUARTO_VERSION))
export PATH := $(BIN):$(PATH)

.PHONY: colab-test demo test lint export sync outputs docs site-test results bench dist hooks quarto-version

demo: $(READY)  ## Train, score and plan; DATA=crosstask for the real thing
	@$(BIN)/procplan demo --data $(DATA)

test: lint  ## Everything but the site: every notebook and test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -q --ignore tests/test_site.py

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python -m tools.check_export
	$(BIN)/mypy

export: $(READY)  ## Write the package from the notebooks
	$(BIN)/ruff format
	$(BIN)/nbdev-export

sync: $(READY)  ## Write the set-up cell, with the repository's address, and the Colab links into the notebooks
	$(BIN)/python -m tools.notebooks sync

outputs: export  ## Run notebooks and store their outputs; NB=nbs/1_core/data.ipynb for one
	OMP_NUM_THREADS=1 $(BIN)/python -m tools.notebooks outputs $(NB)
	$(BIN)/nbdev-clean

# One worker: several Quarto processes share a Sass cache, and race to create its database.
docs: export PYTHONPATH := $(CURDIR)
docs: $(READY) $(QUARTO)  ## Render the site to _docs, and the README from nbs/index.ipynb
	rm -rf _proc
	$(IN_QUARTO) $(BIN)/nbdev-docs --n-workers 1
	$(IN_QUARTO) $(BIN)/nbdev-readme
	$(BIN)/python -m tools.site

site-test: docs  ## Check the site's links, and its pages in Chromium
	$(BIN)/pytest -q tests/test_site.py

colab-test: dist  ## Run the tutorials in a new environment with Colab's packages; PYTHON should be Colab's 3.12
	$(PYTHON) tools/try_on_colab.py

results: $(READY)  ## Fill in any stored result that is missing or stale; needs PROCPLAN_DATA
	for study in corpora protocols results task-graph prerequisites alarms following watching free-text wordings skip-plan language-first seeing from-pixels failures; do \
		$(BIN)/procplan study $$study || failed=1; done; exit $$failed

bench: $(READY)  ## Measure speed again, into results/speed.jsonl
	$(BIN)/procplan study speed --out runs/bench
	mv runs/bench/speed.jsonl results/
	$(MAKE) outputs NB="$(addprefix nbs/6_experiments/study_,speed.ipynb encoding.ipynb peer_speed.ipynb scale.ipynb)"

dist: $(READY)  ## Build the wheel and the sdist
	$(BIN)/python -m build

hooks: $(READY)  ## Install nbdev's git hooks
	$(BIN)/nbdev-install-hooks

quarto-version:  ## Print the version of Quarto that renders the site
	@echo $(QUARTO_VERSION)

$(READY): settings.ini setup.py pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements-dev.txt torch
	$(BIN)/pip install -q -c requirements-dev.txt -e '.[dev,vision,serve]'
	touch $@

# conda-forge's Quarto finds its parts through variables that activating its environment sets.
IN_QUARTO := $(if $(QUARTO),micromamba run -p $(CURDIR)/$(QUARTO))

.venv/quarto-$(QUARTO_VERSION): | $(READY)
	@command -v micromamba >/dev/null || { echo "The site needs Quarto $(QUARTO_VERSION), or micromamba to install it with."; exit 1; }
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge quarto=$(QUARTO_VERSION)
