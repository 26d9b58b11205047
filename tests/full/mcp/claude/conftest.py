from tests.full.clients.offline import pytest_pyfunc_call  # noqa: F401
