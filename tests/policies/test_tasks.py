"""Telling a new task from more of the same."""

import pytest

from hotset.core.conversation.history import History
from hotset.core.planning.table import Table
from hotset.policies.tasks import task_starts
from hotset.wire import CHAT
from tests.providers import Agent, Call


@pytest.mark.parametrize(
    ("later", "starts"),
    [("xyz", [3]), ("abz", []), ("xy", [])],
    ids=["other files", "mostly the same files", "too soon to tell"],
)
def test_a_task_starts_where_the_user_speaks_and_the_files_change(later, starts):
    agent = Agent("", "chat")
    for files in ("abc", later):
        agent.say(f"Now {files}.")
        for name in files:
            agent.recite(Call("Read", {"file_path": f"{name}.py"}), "text")
    history = History([CHAT.parse(message) for message in agent.body()["messages"]])

    assert task_starts(Table(history.steps)).tolist() == starts
