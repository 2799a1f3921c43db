# Short names for everyday jobs. The build itself is CMake's: see CMakePresets.json.
#
#   make             build/qmill, the libraries and the llama.cpp plugin
#   make demo        download a small model, quantize it and ask it a question
#   make install     the command, the libraries, the headers and the man page, in PREFIX
#   make wheel       the Python package, in dist/
#   make hexagon     also the DSP's skels, and the emulator that runs them
#   make test        the quick tests
#   make test-full   also other implementations, sanitizers, emulators, GPUs, PyTorch and installing
#   make fuzz        libFuzzer on each parser, or on those in TARGETS, for SECONDS (600) each
#   make lint        check format and style; 'make format' fixes the format
#
# QMILL_VENV names a Python environment that has every package already. QMILL_LLAMA_CPP and
# QMILL_LLAMA_CPP_OLD name the folders of the programs of llama.cpp b9222 and b8646. Without them,
# what is big is installed once in QMILL_CACHE. With a number in QMILL_SAMPLE_SEED, as in CI, the
# slowest parts of test-full take a sample of their formats and cases.

PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
QMILL_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/qmill
export CMAKE_GENERATOR ?= Ninja
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)
export CTEST_PARALLEL_LEVEL ?= $(JOBS)
export CMAKE_C_COMPILER_LAUNCHER ?= $(shell command -v ccache)
export CCACHE_BASEDIR ?= $(CURDIR)
export QMILL_VENV
export QMILL_SAMPLE_SEED

venv := $(or $(QMILL_VENV),.venv)
oracle_venv := $(or $(QMILL_VENV),$(QMILL_CACHE)/venv)
llama_cpp := $(or $(QMILL_LLAMA_CPP),$(QMILL_CACHE)/llama.cpp/bin)
old_llama_cpp := $(or $(QMILL_LLAMA_CPP_OLD),$(QMILL_CACHE)/llama.cpp-8646/bin)
demo := models/SmolLM2-135M-Instruct
demo_files := config.json generation_config.json model.safetensors tokenizer.json tokenizer_config.json
c_files = $(shell find $(wildcard include src tests examples bench integrations) -name '*.[ch]')
sample = $(if $(QMILL_SAMPLE_SEED),--cases 4 --cases-seed $(QMILL_SAMPLE_SEED))
python_source = $(shell find $(wildcard src integrations) -name '*.py')

# Sanitizers older than the kernel can crash at start-up when addresses are randomised.
fixed_addresses = $(shell setarch -R true 2>/dev/null && echo setarch -R)

# The parts of test-full that do not depend on each other, the longest first.
full_tests := test-sanitizers test-oracle test-emulated test-gpu test-hexagon test-torch
full_tests += test-triton test-clang test-install test-docs

.PHONY: all install standalone wheel demo hexagon test test-full $(full_tests) fuzz lint format clean
.PHONY: test-build clang-build test-environment oracle-environment gpu-environment install-tools llama-cpp

all:
	@scripts/system-packages build
	cmake --preset default
	cmake --build --preset default

install: all
	cmake --install build --prefix "$(PREFIX)"

standalone: all
	cmake --build --preset default --target qmill-standalone

wheel:
	@scripts/system-packages build hexagon
	@scripts/python-env "$(venv)" wheel
	scripts/wheel "$(venv)/bin/python" dist

hexagon:
	@scripts/system-packages build hexagon
	cmake --preset default -DQMILL_HEXAGON_DEVICES=ON
	cmake --build --preset default

demo: all $(demo)-q8_0.gguf
	build/qmill run -m $(demo)-q8_0.gguf -p 'Why is the sky blue?' -n 128 --temp 0

$(demo)-q8_0.gguf: | all
	@scripts/python-env "$(venv)" demo
	for file in $(demo_files); do \
	    "$(venv)/bin/hf" download HuggingFaceTB/$(notdir $(demo)) $$file --local-dir $(demo) || exit; \
	done
	build/qmill quantize $(demo) $@ q8_0 >$(demo)-q8_0.txt

test-build:
	@scripts/system-packages build test
	cmake --preset test
	cmake --build --preset test

test-environment:
	@scripts/python-env "$(venv)" test

oracle-environment:
	@scripts/python-env "$(oracle_venv)" oracle

gpu-environment: oracle-environment
	@scripts/gpu-packages "$(oracle_venv)/bin/python"

install-tools:
	@scripts/system-packages install

llama-cpp:
	@scripts/llama-cpp 9222 "$(llama_cpp)"
	@scripts/llama-cpp 8646 "$(old_llama_cpp)"

test: test-build test-environment
	ctest --preset test
	"$(venv)/bin/python" -m pytest tests/cli tests/python

# The parts run side by side, once all that they share is installed and built.
test-full: test
	@scripts/system-packages build test python clang emulate install
	@scripts/system-packages hexagon
	$(MAKE) --jobs $(JOBS) --output-sync hexagon gpu-environment
	$(MAKE) --jobs $(JOBS) --output-sync $(full_tests)

test-oracle test-hexagon test-triton test-torch test-gpu test-install test-docs: test-build \
    oracle-environment
	QMILL_LLAMA_CPP="$(llama_cpp)" QMILL_LLAMA_CPP_OLD="$(old_llama_cpp)" \
	    "$(oracle_venv)/bin/python" -m pytest tests/$(@:test-%=%) $(cases)

test-oracle test-hexagon test-triton test-gpu: cases = $(sample)
test-gpu test-torch test-install test-docs: gpu-environment
test-oracle test-install test-docs: llama-cpp
test-install test-docs: install-tools

test-sanitizers: test-build test-environment
	@scripts/system-packages build test
	cmake --preset address
	cmake --build --preset address
	$(fixed_addresses) ctest --preset address
	QMILL_BUILD=build-address $(fixed_addresses) "$(venv)/bin/python" -m pytest tests/cli \
	    --cases 3 --cases-seed $(or $(QMILL_SAMPLE_SEED),0)
	cmake --preset thread
	cmake --build --preset thread
	$(fixed_addresses) ctest --preset thread
	QMILL_BUILD=build-thread $(fixed_addresses) "$(venv)/bin/python" -m pytest tests/without_compiler

clang-build:
	@scripts/system-packages build test clang
	cmake --preset clang
	cmake --build --preset clang

# The unit tests want every format, which in a sample only AVX2 has.
test-clang: clang-build
	$(if $(QMILL_SAMPLE_SEED),QMILL_ISA=avx2) ctest --preset clang
	build-clang/qmill check --quiet

test-emulated: test-build test-environment
	@scripts/system-packages emulate
	"$(venv)/bin/python" -m pytest tests/emulated

fuzz: test-environment
	@scripts/system-packages build test clang fuzz
	cmake --preset fuzz
	cmake --build --preset fuzz
	$(fixed_addresses) scripts/fuzz "$(venv)/bin/python" $(or $(SECONDS),600) $(TARGETS)

lint:
	@scripts/system-packages build test lint
	@scripts/python-env "$(venv)" lint
	@clang-format --dry-run --Werror $(c_files)
	"$(venv)/bin/ruff" check
	"$(venv)/bin/ruff" format --check
	"$(venv)/bin/mypy" --strict $(python_source)
	cmake --preset test
	scripts/tidy build $(JOBS)

format:
	@scripts/system-packages lint
	@scripts/python-env "$(venv)" lint
	@clang-format -i $(c_files)
	"$(venv)/bin/ruff" check --select I --fix
	"$(venv)/bin/ruff" format

clean:
	rm -rf build build-address build-thread build-clang build-fuzz dist
