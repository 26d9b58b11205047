"""Properties over seeded random traces."""

import random
from dataclasses import replace
from itertools import combinations

import pytest

from hotset import policies
from hotset.lab import bounds, locality
from hotset.lab.curves import Curve
from hotset.lab.replay import contender, replay
from hotset.lab.trace import Trace

NAMES = [name + pins for name in policies.BUILT_IN for pins in ("", "+pin")]


def cases(count, length, items):
    """Every other trace has unequal sizes, and some items are too large for the cache."""
    for seed in range(count):
        chance = random.Random(seed)
        trace = Trace.of(chance.randrange(items) for _ in range(chance.randint(1, length)))
        sizes = [chance.randint(1, 9) if seed % 2 else 2 for _ in trace.sizes]
        anchors = frozenset(key for key in range(len(sizes)) if chance.random() < 0.2)
        trace = replace(trace, sizes=sizes, anchors=anchors)
        yield trace, chance.randint(1, trace.total)


def brute_force(trace, capacity):
    fewest = {frozenset(): 0}
    for key in trace.keys:
        following = {}
        for held, misses in fewest.items():
            must = {key} if trace.sizes[key] <= capacity else set()
            for kept in (c for n in range(len(held) + 1) for c in combinations(held, n)):
                state, total = frozenset({*kept, *must}), misses + (key not in held)
                if sum(trace.sizes[k] for k in state) <= capacity:
                    following[state] = min(following.get(state, total), total)
        fewest = following
    return min(fewest.values())


def test_the_bounds_enclose_brute_force_and_meet_it_when_sizes_are_equal():
    gaps = 0
    for trace, capacity in cases(160, 22, 5):
        exact, found = brute_force(trace, capacity), bounds.optimum(trace, capacity)

        assert found.fewest <= exact <= len(found.misses)
        gaps += found.fewest < len(found.misses)
        if trace.uniform:
            assert (
                found.fewest
                == exact
                == bounds.enclose(trace, capacity - capacity % trace.sizes[0]).fewest
            )
    assert gaps


def test_no_policy_beats_the_optimum_nor_the_optimum_the_floor_and_none_overfills():
    for trace, capacity in cases(70, 120, 20):
        fewest = bounds.optimum(trace, capacity).fewest
        assert fewest >= trace.compulsory
        for name in NAMES:
            run = replay(trace, contender(name), capacity)

            assert len(run.misses) >= fewest, name
            assert sum(trace.sizes[key] for key in run.resident) <= capacity, name


def test_the_least_capacity_is_where_the_optimum_reaches_the_floor():
    for trace, _ in cases(40, 22, 5):
        least = bounds.least_capacity(trace)

        assert brute_force(trace, least) == trace.compulsory
        if least > max(trace.sizes):
            assert brute_force(trace, least - 1) > trace.compulsory


def test_the_one_pass_lru_curve_is_the_simulated_one():
    for trace, _ in cases(30, 200, 25):
        sizes = range(max(trace.sizes), trace.total + 2, 3)
        simulated = [len(replay(trace, contender("lru"), size).misses) for size in sizes]

        assert locality.lru_hits(trace, sizes) == [len(trace.keys) - n for n in simulated]


def test_lrus_floor_is_the_longest_reuse_distance():
    for trace, _ in cases(30, 200, 25):
        least = bounds.least_capacity(trace)
        longest = locality.reuse_distances(trace).max(initial=least)
        curve = Curve(trace, contender("lru"))

        assert curve.floor(least, precision=0) == longest
        assert abs(curve.floor(least) - longest) <= 0.05 * longest + 1


def test_the_working_set_holds_only_what_is_used_again():
    seen, needed = locality.working_set(Trace.of("abcad"))

    assert seen.tolist() == [1, 2, 3, 3, 4]
    assert needed.tolist() == [1, 2, 2, 1, 1]


@pytest.mark.parametrize("name", ["arc", "lirs", "s3-fifo", "w-tinylfu", "lfu"])
def test_a_scan_does_not_flush_what_is_used_often(name):
    trace = Trace.of([*"abcd" * 4, *range(30), *"abc"])

    assert len(replay(trace, contender(name), 10).misses) == trace.compulsory
    assert len(replay(trace, contender("lru"), 10).misses) == trace.compulsory + 3


@pytest.mark.parametrize(
    ("name", "accesses", "evicted"),
    [
        ("fifo", "abcdeaf", "abc"),
        ("sliding-window", "abcdeaf", "aba"),
        ("batch-clearing", "abcde", "abc"),
        ("aged-lfu", "aabcdefghij", "bcdaef"),
        ("lfu", "aabcdefghij", "bcdefg"),
    ],
)
def test_what_leaves_four_slots(name, accesses, evicted):
    trace = Trace.of(accesses)

    assert "".join(trace.names[k] for k in replay(trace, contender(name), 4).evicted) == evicted
