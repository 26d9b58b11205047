import subprocess
import sys

import pytest

HOSTS = {
    "langchain": "langchain",
    "litellm": "litellm",
    "openai_agents": "agents",
    "pydantic_ai": "pydantic_ai",
}
ATTEMPTS = f"""
import importlib, sys
for module, package in {HOSTS}.items():
    sys.modules[package] = None
    try:
        importlib.import_module("hotset.integrations." + module)
    except ImportError as error:
        print(error)
"""


@pytest.fixture(scope="module")
def errors():
    run = subprocess.run(
        [sys.executable, "-c", ATTEMPTS], capture_output=True, text=True, check=True
    )
    return dict(zip(HOSTS, run.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("module", HOSTS)
def test_a_missing_host_names_its_install_command(errors, module):
    assert f"pip install 'hotset[{module.replace('_', '-')}]'" in errors[module]
