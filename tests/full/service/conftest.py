from tests.control.fixtures import home, hotset  # noqa: F401
