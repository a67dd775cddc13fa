# Each target sets up .venv first if it has to. Settings go in ARGS: make train ARGS="seed=1"
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal
ON_3_8 := -k "isaac_gym or test_formats or test_motion or test_prior or test_tensor_file or test_rl_games_plugin or wrong_contents or weights_only"

.PHONY: train play test test-gpu test-3.8 lint format verify bench wheel

train: .venv/.base
	$(BIN)/python train.py --headless $(ARGS)

play: .venv/.base
	$(BIN)/amp-isaac play $(or $(ARGS),humanoid_walk)

test test-3.8: export OMP_NUM_THREADS = 1
# The tests expect the CPU's defaults, and its exact resumes.
test test-3.8 verify: export CUDA_VISIBLE_DEVICES =
test: .venv/.dev
	$(BIN)/pytest $(PARALLEL) $(ARGS)

# Trains, resumes and benchmarks on this machine's GPU, and writes gpu_results.json.
test-gpu: .venv/.base
	$(BIN)/python benchmarks/gpu_check.py $(ARGS)

# Isaac Gym's Python, with the stand-in for Isaac Gym. It needs micromamba.
test-3.8: .venv38/.done
	OTHER_PYTHON=$(abspath $(BIN)/python) .venv38/bin/pytest $(PARALLEL) $(or $(ARGS),$(ON_3_8))

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Full trainings and fresh installs: over an hour on two cores.
verify: .venv/.dev
	$(BIN)/pytest -m verify $(ARGS)

bench: .venv/.base
	$(BIN)/amp-isaac bench $(ARGS)

wheel: .venv/.dev
	$(BIN)/python -m build

# The [gpu] extra comes along where there is an NVIDIA driver.
.venv/.base: pyproject.toml setup.py
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "This needs Python 3.11 or later. Name one, as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" -e ".$(if $(shell command -v nvidia-smi),[gpu])"
	touch $@

# pybullet, which is the [mocap] extra, builds only on Linux. The tests that need it skip elsewhere.
AND_MOCAP := ,mocap
.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet -e ".[dev,formats,robots,gpu$(if $(filter Linux,$(shell uname -s)),$(AND_MOCAP))]"
	touch $@

# On 3.8 pip backtracks for minutes, and uv does not.
.venv38/.done: .venv/.dev
	micromamba create --quiet --yes --prefix ./.venv38 -c conda-forge python=3.8 "pytorch=2.4.*=cpu*"
	$(BIN)/uv pip install --quiet --python .venv38/bin/python -e . joblib pytest pytest-xdist
	touch $@
