from tests.control.fixtures import desk, home, hotset, start  # noqa: F401
