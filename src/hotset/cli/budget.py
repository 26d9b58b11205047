"""hotset budget"""

from hotset.base.settings import checked
from hotset.cli._conversations import CURRENT, Target
from hotset.cli._text import Flag
from hotset.errors import HotsetError


def command(tokens: str | None = None, /, *, reset: Flag = False, target: Target = CURRENT) -> None:
    """Give one running conversation a budget of its own, from its next request on.

    Parameters
    ----------
    tokens
        Tokens in a prompt.
    reset
        Go back to the budget in the settings, or to none.
    """
    from hotset.store.steering import set_budget

    if (tokens is None) != reset:
        raise HotsetError(
            "give either a number of tokens, as in `hotset budget 60000`, or --reset."
        )
    budget = None if reset else checked({"budget": tokens}, "the budget")["budget"]
    store, conversation, name = target.find()
    set_budget(store, conversation, budget)
    now = f"its budget is {budget:,} tokens" if budget else "it follows the settings again"
    print(f"{name}\nFrom its next request on, {now}.")
