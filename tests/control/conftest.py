from tests.control.fixtures import desk, home, hotset, provider, start  # noqa: F401
