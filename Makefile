PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true
export MLFLOW_MODEL_CATALOG_URI :=

INSTALLED := .venv/.installed
PAPER_DATASETS := [sst2,yelp_full,ag_news,weibo,book_review,lcqmc]

.PHONY: run study paper methods benchmark test test-fast lint ui images install dvc-ready

# Run the pipeline for each entry of `datasets` in params.yaml.
run: dvc-ready
	.venv/bin/dvc repro

# The paper's study, as benchmarks/params.yaml gives it. SIZE is full or two_cores.
SIZE ?= full
study: $(INSTALLED)
	@test -e .git || .venv/bin/dvc --cd benchmarks config --local core.no_scm true
	.venv/bin/dvc --cd benchmarks repro $(SIZE)
	.venv/bin/python benchmarks/report.py --size $(SIZE)

# The paper's six data sets, whole. SET takes more settings, as in SET="-S train.epochs=1".
paper: dvc-ready
	.venv/bin/dvc exp run -S 'datasets=$(PAPER_DATASETS)' -S data.max_train_rows=null $(SET)

# Every method on sst2_sentences, as a table, a plot and runs in MLflow.
methods: $(INSTALLED)
	.venv/bin/python benchmarks/methods.py $(ARGS)

# Trains on seven data sets, and times each model beside the other runtimes.
benchmark: $(INSTALLED)
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[benchmark]'
	.venv/bin/python benchmarks/study.py $(ARGS)

# Files go whole to each of two workers, because a file's tests share their servers and runs.
# In name order, the slowest start early enough for both workers to end together.
PYTEST := OMP_WAIT_POLICY=passive .venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
test: $(INSTALLED)
	$(PYTEST)

# tests/conftest.py says which tests are slow.
test-fast: $(INSTALLED)
	$(PYTEST) -m "not slow"

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

ui: $(INSTALLED)
	mkdir -p .mlflow
	MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false .venv/bin/mlflow ui --host 127.0.0.1 --workers 1 \
		--backend-store-uri sqlite:///.mlflow/mlflow.db $(UI)

# Tags each as sacin-<target>. BUILD takes more options, as in BUILD="--build-arg BASE=...".
ENGINE ?= podman
TARGETS ?= cpu cuda serving mlflow
images:
	for target in $(TARGETS); do \
		$(ENGINE) build --file components/Containerfile --target $$target --tag sacin-$$target \
			--build-arg COMMIT=$$(git rev-parse HEAD) $(BUILD) . || exit 1; \
	done

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --upgrade pip
	.venv/bin/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# A source archive has no repository, and DVC must be told so.
dvc-ready: $(INSTALLED)
	@test -e .git || .venv/bin/dvc config --local core.no_scm true
