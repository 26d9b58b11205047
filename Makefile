PYTHON ?= python3
# The release that the local-model tests are run against.
TORCH ?= torch==2.13.0

# Tests run two at a time, and a numerical library that takes every core makes both crawl.
test test-all bench: export OMP_NUM_THREADS = 1

.PHONY: run demo test lint test-all referee bench clean

run: .venv/installed
	.venv/bin/hotset proxy $(ARGS)

demo: .venv/installed
	.venv/bin/hotset demo

test: .venv/installed
	.venv/bin/pytest -q -n 2 --dist loadfile --ignore tests/full

lint: .venv-all/installed
	.venv-all/bin/ruff check
	.venv-all/bin/ruff format --check
	.venv-all/bin/mypy
	.venv-all/bin/lint-imports --no-cache

test-all: .venv-all/installed .venv-litellm/installed
	.ci/install-programs
	.venv-all/bin/pytest -q -n 2 --dist loadfile --durations 10 tests/full

referee: .venv/installed
	.venv/bin/python -m benchmarks.policy.referee $(ARGS)

bench: .venv-all/installed .venv-litellm/installed
	.venv-all/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-all .venv-litellm .tools

.venv/installed: WANTED = -e '.[test]'
.venv-all/installed: WANTED = '$(TORCH)' -e '.[test-all]'
# LiteLLM pins versions that the other frameworks refuse.
.venv-litellm/installed: WANTED = -e '.[litellm]'

%/installed: pyproject.toml
	test -x $*/bin/pip || $(PYTHON) -m venv $*
	$*/bin/pip install --quiet $(WANTED)
	touch $@
