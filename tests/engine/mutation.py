"""Seeded damage to JSON values and to bytes."""

import copy

ODD = [
    *(None, True, 0, -1, 2**70, 1.5, "", " ", "x", "\ud800", "\0", "1h", "hotset_recall"),
    *([], [None], [[]], [{}], ["x"], [1], {}, {"type": []}, {"type": "text"}, {"a": {"b": 1}}),
    *("user", "assistant", "system", "tool", "text", "tool_use", "tool_result", "thinking"),
    *("compaction", "message", "function_call", "function_call_output", "additional_tools"),
    {"type": "ephemeral"},
]


def _places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield value, key
        if isinstance(member, dict | list):
            yield from _places(member)


def mutated(value, chance):
    value = copy.deepcopy(value)
    for _ in range(chance.choice([1, 1, 2, 3])):
        places = list(_places(value))
        (holder, key), (other, its) = chance.choice(places), chance.choice(places)
        match chance.randrange(6):
            case 0:
                del holder[key]
            case 1:
                holder[key] = copy.deepcopy(other[its])
            case 2 if isinstance(holder, list):
                holder.insert(chance.randrange(len(holder)), copy.deepcopy(holder[key]))
            case _:
                holder[key] = copy.deepcopy(chance.choice(ODD))
    return value


def corrupted(data, chance):
    at = chance.randrange(len(data))
    junk = [b"", b"\xff", b'"', b"\\", b"\\ud800", b"[" * 300, b"}", b"\0", b"1e999", b"NaN", b","]
    return data[:at] + chance.choice(junk) + data[at + chance.choice([0, 1, 9, len(data)]) :]


def chunks(data, chance):
    most, start = chance.choice([1, 3, 40, 900]), 0
    while start < len(data):
        end = start + chance.randint(1, most)
        yield data[start:end]
        start = end
