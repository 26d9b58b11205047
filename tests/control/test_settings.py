"""hotset.toml, HOTSET_* and flags: what each sets, and what bad input is told."""

import re
from pathlib import Path

import pytest

from hotset.base.paths import config_dir
from hotset.base.settings import Settings, load_settings
from hotset.errors import HotsetError

CLEAN = 'budget = 50000\npin_paths = ["docs/é*.md"]\nkeep_thinking = true\n'
MEANT = Settings(budget=50_000, pin_paths=("docs/é*.md",), keep_thinking=True)


def user_file():
    return config_dir() / "hotset.toml"


def refusal():
    with pytest.raises(HotsetError) as caught:
        load_settings()
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_file_as_windows_editors_save_it_reads_like_a_clean_one(encoding, newline):
    Path("hotset.toml").write_text(CLEAN, encoding, newline=newline)

    assert load_settings() == MEANT


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encoding_is_named_and_not_guessed_at(encoding):
    Path("hotset.toml").write_text(CLEAN, encoding)

    assert refusal().endswith("hotset.toml is not UTF-8. Save it as UTF-8.")


def test_flag_beats_variable_beats_project_beats_user(monkeypatch):
    user_file().write_text('budget = 1\npolicy = "lru"\nport = 1\nretention_days = 1.5')
    Path("hotset.toml").write_text('budget = 2\npolicy = "arc"')
    monkeypatch.setenv("HOTSET_BUDGET", "3")
    monkeypatch.setenv("HOTSET_PORT", "3")
    monkeypatch.setenv("HOTSET_PIN_TOOLS", "WebFetch, mcp__*")

    assert load_settings(port=4, budget=None) == Settings(
        retention_days=1.5, policy="arc", budget=3, port=4, pin_tools=("WebFetch", "mcp__*")
    )


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("budgett = 5", "budgett is not a setting. Did you mean budget?"),
        ('pin-tools = ["Read"]', "Did you mean pin_tools?"),
        ("Budget = 5", "Did you mean budget?"),
        ("colour = 5", "The settings are budget, policy"),
        ("[hotset]\nbudget = 5", "Remove the line [hotset]"),
        ('budget = "lots"', "budget must be a whole number of tokens above 0"),
        ("budget = 0", "budget must be a whole number of tokens above 0"),
        ("budget = true", "budget must be a whole number"),
        ("budget = 100.5", "budget must be a whole number"),
        ("budget = 100.000", "budget must be a whole number"),
        ("budget = 100,000", "line 1"),
        ('pin_tools = "Read"', "pin_tools must be a list of tool names"),
        ("pin_paths = [1]", "pin_paths must be a list of globs"),
        ('pin_paths = ["docs\\notes.md"]', "single quotes"),
        ('store = "C:\\Users\\me\\hotset.db"', "single quotes"),
        ('store = "C:\\temp\\new.db"', "single quotes"),
        ("policy = “lru”", "straight quotes"),
        ("watch = True", "line 1"),
        ('watch = "maybe"', "watch must be true or false"),
        ("port = 70000", "port must be a number from 0 to 65535"),
        ('upstream = "example.com"', "upstream must be a URL"),
        ("retention_days = -1", "retention_days must be a number of days above 0"),
        ("retention_mb = nan", "retention_mb must be a number of megabytes above 0"),
        ('dashboard_key = "short"', "dashboard_key must be 16 or more"),
        ("budget = 1\nbudget = 2", "line 2"),
    ],
)
def test_bad_setting_gets_one_line_with_the_file_the_cause_and_the_fix(text, told):
    user_file().write_text(text + "\n", "utf-8")

    assert told in refusal()
    assert str(user_file()) in refusal()


@pytest.mark.parametrize(
    "text",
    ['upstream = "http://127.0.0.1:1"', 'store = "x.db"', "retention_mb = 1", "watch = true"],
)
def test_project_cannot_say_where_requests_or_data_go(text):
    Path("hotset.toml").write_text(text)

    assert f"Move {text.split()[0]} to {user_file()}" in refusal()


def test_misspelt_or_mistyped_variable_is_named(monkeypatch):
    monkeypatch.setenv("HOTSET_BUDGET", "100k")
    assert refusal().startswith("HOTSET_BUDGET must be a whole number")
    monkeypatch.delenv("HOTSET_BUDGET")
    monkeypatch.setenv("HOTSET_BUDGTE", "5")
    assert refusal() == "HOTSET_BUDGTE is not a setting. Did you mean budget?"


def test_secret_is_not_quoted_back():
    user_file().write_text("token = open-sesame\n")

    assert "sesame" not in refusal()


def test_proxy_stops_with_one_line(hotset, desk):
    port = desk.url.rpartition(":")[2]
    with pytest.raises(SystemExit, match=f"^hotset: 127.0.0.1:{port} is in use. Choose another"):
        hotset("demo", "--port", port, "--once")
    Path("hotset.toml").write_text('policy = "lur"')
    with pytest.raises(SystemExit, match=r"^hotset: There is no policy named 'lur'\. Choose from"):
        hotset("proxy", "--port", "0")


def test_docs_list_every_setting():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text("utf-8")

    assert set(re.findall(r"^\| `(\w+)` \|", page, re.M)) == set(Settings.__struct_fields__)


TENANT = '[[tenants]]\nname = "ana"\ntoken = "0123456789abcdef"\n'


@pytest.mark.parametrize("budget", ["100.000", '"100.000"'])
def test_tenants_budget_with_a_dot_for_thousands_does_not_become_a_hundred(budget):
    user_file().write_text(f"{TENANT}budget = {budget}")

    assert "a whole budget" in refusal()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HOTSET_BUDGET", "9" * 400),
        ("HOTSET_BUDGET", "100\udca0000"),
        ("HOTSET_DASHBOARD_KEY", "0123456789abcdef\n"),
        ("HOTSET_TENANTS", "[" * 100_000),
    ],
    ids=["huge", "not UTF-8", "newline", "deep"],
)
def test_variable_that_the_converter_mishandles_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    assert refusal().startswith(f"{name} must be")


@pytest.mark.parametrize("value", ["9" * 5000, "[" * 5000], ids=["huge", "deep"])
def test_file_past_the_parsers_limits_is_named(value):
    user_file().write_text(f"budget = {value}")

    assert "hotset.toml is not valid TOML" in refusal()
