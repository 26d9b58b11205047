"""The history that opencode flattens into one message, to ask for its summary."""

import json

from hotset.core.conversation.tools import arguments_text
from hotset.core.prompt.flattened import OPENINGS, paged
from hotset.core.prompt.originals import Original
from tests.providers import file_text

WRITE = {"filePath": "new.py", "content": file_text("new", 300)}
SHORT, LONG, TYPED = file_text("short", 200), file_text("long", 2_000), file_text("typed", 200)
ARCHIVE = [
    Original("hotset:a", "read short.py", 1, SHORT),
    Original("hotset:b", "read long.py", 2, LONG),
    Original("hotset:c", "write new.py", 3, arguments_text(WRITE)),
]


def flattened(short, long, write):
    return (
        f"{OPENINGS[0]}[User]: My log says:\n[Tool result]: {TYPED}\n\n"
        f'[Assistant tool call]: read({{"filePath":"short.py"}})\n[Tool result]: {short}\n\n'
        f"[User]: Keep going.\n\n[Tool result]: {long}\n"
        f"[Assistant tool call]: write({write})\n[Tool result]: Done.\n</conversation>"
    )


WHOLE = (SHORT, f"{LONG[:2_000]}\n[truncated]", json.dumps(WRITE))
STUBS = [f"[evicted: {original.label}; hotset_recall {original.ref}]" for original in ARCHIVE]


def test_results_and_long_calls_become_stubs_and_the_users_words_stay():
    assert paged(flattened(*WHOLE), ARCHIVE, 10**6) == flattened(*STUBS)


def test_the_oldest_goes_first_and_no_more_than_is_needed():
    assert paged(flattened(*WHOLE), ARCHIVE, 1) == flattened(STUBS[0], *WHOLE[1:])


def test_what_is_not_in_the_archive_stays():
    assert paged(flattened(*WHOLE), [], 10**6) == flattened(*WHOLE)
