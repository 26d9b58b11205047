from tests.faults.conftest import nursery, proxy  # noqa: F401
