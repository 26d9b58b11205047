import pytest

pytest.register_assert_rewrite("tests.store.contract")

from tests.store.contract import Contract  # noqa: E402


class TestSqlite(Contract):
    NEWER = "PRAGMA user_version = 99"

    @pytest.fixture
    def url(self, tmp_path):
        return str(tmp_path / "hotset.db")
