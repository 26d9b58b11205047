from tests.faults.conftest import nursery, provider, proxy  # noqa: F401
