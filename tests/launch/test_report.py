from msgspec.structs import replace

from hotset.launch.report import closing_lines
from hotset.ledger.charges import Charge

CHARGE = Charge("c", None, 0, "m", 40_000, 90_000, 0, 0, 0, 1.5, 2.0, 0.0)


def test_saving_is_two_lines():
    assert closing_lines([CHARGE, replace(CHARGE, recalls=1)], "claude", watched=False) == [
        "2 requests sent 80,000 tokens in place of 180,000, with 0 cache rewrites and 1 recall.",
        "saved $1.00 at list prices: $3.00 in place of an estimated $4.00.",
    ]


def test_loss_shows_as_a_loss_even_when_only_watched():
    _, money = closing_lines([replace(CHARGE, cost=2.25)], "claude", watched=True)
    assert money.startswith("would have lost $0.25")


def test_unknown_price_is_not_zero():
    unpriced = replace(CHARGE, cost=None, cost_without=None)
    assert "$" not in closing_lines([unpriced], "codex", watched=False)[1]
    assert "1 request had no price" in closing_lines([unpriced, CHARGE], "codex", watched=False)[1]
