"""Where msgspec and the standard parser differ, a value reads and is written the same."""

import json
from dataclasses import dataclass
from datetime import date

import numpy as np
import pytest

from hotset.base import jsonio
from hotset.errors import BadRequest


@dataclass
class Point:
    x: int = 1


@pytest.mark.parametrize("number", [b"1e999", b"-1.5E+400", b"9" * 40])
@pytest.mark.parametrize("beside", [b"whole", rb"\ud800"])
def test_a_number_past_the_machines_range_is_written_back_as_it_came(number, beside):
    body = b'{"input":{"limit":%b,"%b":["%b"]}}' % (number, beside, beside)

    assert jsonio.dumps(jsonio.loads(body)) == body


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (float("nan"), None),
        (float("-inf"), None),
        ("NaN", "NaN"),
        (np.float64(0.5), 0.5),
        (np.str_("é"), "é"),
        (date(2026, 3, 1), "2026-03-01"),
        ({1}, [1]),
        (Point(), {"x": 1}),
        (Point("\udc00"), {"x": "\udc00"}),
        ({2: (), date(2026, 3, 1): {}}, {"2": [], "2026-03-01": {}}),
    ],
)
@pytest.mark.parametrize("beside", ["whole", "\ud800"])
def test_half_a_surrogate_pair_changes_nothing_of_its_neighbours(value, written, beside):
    assert json.loads(jsonio.dumps([beside, value])) == [beside, written]


def test_an_integer_too_long_to_write_is_refused():
    with pytest.raises(BadRequest, match="cannot be sent as JSON"):
        jsonio.dumps([10**5000])


@pytest.mark.parametrize("read", [jsonio.loads, jsonio.members, jsonio.items])
@pytest.mark.parametrize("body", [b"[" * 200_000, b"[NaN]", b'{"\xff":1}'], ids=len)
def test_every_reader_refuses_what_is_not_json(read, body):
    with pytest.raises(BadRequest):
        read(body)
