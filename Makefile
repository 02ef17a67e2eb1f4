# make reproduce [NOTEBOOK=03] [PROFILE=smoke|standard|paper] [SEED=0] [DEVICE=cpu|cuda] [SCHEDULER=tcp://host:8786]
# make setup [TORCH=cpu] creates .venv; TORCH=cpu spares Linux the 3 GB of PyTorch's CUDA build.
# PYTHON=python uses the active environment, such as the one from environment.yml, in place of .venv.
NOTEBOOK =
PROFILE = standard
SEED = 0
DEVICE = cpu
SCHEDULER =
PYTHON = .venv/bin/python
TORCH = pypi

GIVEN = $(foreach name,$(.VARIABLES),$(if $(filter command line,$(origin $(name))),$(name)))
UNKNOWN = $(filter-out NOTEBOOK PROFILE SEED DEVICE SCHEDULER PYTHON TORCH,$(GIVEN))
ifneq ($(UNKNOWN),)
$(error unknown parameter $(UNKNOWN); the parameters are NOTEBOOK, PROFILE, SEED, DEVICE, SCHEDULER, PYTHON and TORCH)
endif

export NOTEBOOK PROFILE SEED DEVICE SCHEDULER
export PYTHONPATH := $(CURDIR)
READY = $(if $(filter .venv/bin/python,$(PYTHON)),.venv/ready)
OPTIONS = --notebook "$$NOTEBOOK" --profile "$$PROFILE" --seed "$$SEED" --device "$$DEVICE" --scheduler "$$SCHEDULER"

.PHONY: help setup reproduce figures published benchmark sweep seeds rivals html test lint lab recheck
.NOTPARALLEL:

help:
	@echo "make setup       create .venv; on Linux without a GPU, add TORCH=cpu to spare about 3 GB"
	@echo "make reproduce   retrain the notebooks' runs; rewrite notebooks/, data/ and figures/"
	@echo "make figures     redraw everything from the stored runs"
	@echo "make published   retrain notebook 3's runs at the published recipe and size: about 90 minutes"
	@echo "make benchmark   install the peers and time everything for notebook 11, on an idle machine: about 70 minutes"
	@echo "make sweep       judge the solver on 1,000 random problems up to 3-D and 100 above: about an hour"
	@echo "make seeds       solve notebook 13's further problems with three seeds: about 50 minutes"
	@echo "make rivals      tune and compare the neural rivals, for notebook 12: about 20 minutes"
	@echo "make html        build the book in build/html"
	@echo "make test        pytest, nbval, the book, and every notebook from scratch at a tiny size"
	@echo "make lint        ruff and mypy"
	@echo "make lab         open copies of the notebooks, in build/lab, in JupyterLab"

# Look at .venv again when asked to, and when an upgrade of Python has cut it off from its packages.
RECHECK = $(if $(filter setup,$(MAKECMDGOALS)),recheck,$(shell .venv/bin/python -c "import pip" 2>/dev/null || echo recheck))

.venv/ready: requirements.lock pyproject.toml $(RECHECK)
	@python3 -I notebooks/tools/install.py --torch "$(TORCH)"
	@touch $@

setup: $(READY)

reproduce figures published: $(READY)
	$(PYTHON) -m notebooks.tools.build $@ $(OPTIONS)

benchmark: $(READY)
	$(PYTHON) -m pip install --quiet --editable ".[peers]"
	$(PYTHON) -m notebooks.tools.build reproduce $(OPTIONS) --notebook 11

sweep: $(READY)
	$(PYTHON) -m tests.sweep
	$(PYTHON) -m tests.sweep --named
	$(PYTHON) -m tests.sweep --high --steps 1000
	$(PYTHON) -m notebooks.tools.build figures --notebook "08 09"

seeds: $(READY)
	$(PYTHON) -m tests.sweep.seeds
	$(PYTHON) -m notebooks.tools.build figures --notebook 13

rivals: $(READY)
	$(PYTHON) -m tests.sweep.rivals
	$(PYTHON) -m notebooks.tools.build figures --notebook 12

html: $(READY)
	$(PYTHON) -m notebooks.tools.book.build

# The tiny notebooks save their figures, and with MPLBACKEND=agg do not also display them: nbval does that.
# pytest's two workers take whole files in the order given. The short ones come last, so that both finish together.
test: $(READY)
	MPLBACKEND=agg $(PYTHON) -m notebooks.tools.build reproduce --profile smoke
	RITZLIB_STRICT=1 OMP_NUM_THREADS=1 $(PYTHON) -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder \
		--nbval-lax --nbval-current-env tests notebooks/*.ipynb ritzlib

lint: $(READY)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

lab: $(READY)
	$(PYTHON) -m notebooks.tools.lab
	$(PYTHON) -m jupyterlab --notebook-dir=build/lab --LabApp.default_url=/lab/tree/notebooks/00_overview.ipynb
