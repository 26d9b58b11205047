"""How a report opens: what the agent cost, where the money went, and what hotset would save."""

from hotset.base.jsonio import Json
from hotset.lab.advice import spent
from hotset.lab.reports.section import Section, Table
from hotset.lab.spending import Part
from hotset.lab.verdict import TOO_SMALL
from hotset.lab.words import count, money, percent

MODELS_NAMED = 4
_PARTS = {
    Part.SYSTEM: ("System text and tools", "sent with every request"),
    Part.RESULTS: ("Tool results", "sent again until a compaction"),
    Part.CALLS: ("Calls and replies", "the model's own, sent back to it"),
    Part.MESSAGES: ("Your messages", "and what the client adds"),
    Part.COLD: ("Cold caches", "text paid for in full again"),
    Part.COMPACTIONS: ("Compactions", "summaries and new caches"),
    Part.SIDE: ("Side requests", "advisors and extra passes"),
    Part.OUTPUT: ("Output", "what the model wrote"),
}


def _tokens(totals: Json) -> str:
    return (
        f"{totals['input']:,} tokens of input, {totals['cache_read']:,} read from the cache, "
        f"{totals['cache_write']:,} written to it and {totals['output']:,} of output"
    )


def _why_unpriced(models: list[str]) -> str:
    named = [model for model in models if model]
    if len(named) > MODELS_NAMED:
        named[MODELS_NAMED:] = [count(len(named) - MODELS_NAMED, "other model")]
    reasons = [f"No price is known for {', '.join(named)}."] if named else []
    if "" in models:
        reasons.append("Some logs do not name their model." if named else "No model is named.")
    return " ".join(reasons)


def _cost(summary: Json) -> Section:
    totals, bill = summary["totals"], summary["bill"]
    section, priced = Section("What the agent cost"), bill["priced"]
    if not totals["calls"]:
        section.lead = "No usage was logged, so there is no bill, and sizes are estimates."
        return section
    if bill["cost"] is None:
        section.lead = f"{count(totals['calls'], 'call')} to the model, with no price."
        section.paragraphs = [
            f"That is {_tokens(totals)}. {_why_unpriced(bill['unpriced_models'])}"
        ]
        return section
    section.lead = (
        f"{money(bill['cost'])} at list prices, for {count(priced['calls'], 'call')} to the model."
    )
    section.paragraphs = [f"That is {_tokens(priced)}."]
    if bill["unpriced_models"]:
        rest = {name: totals[name] - priced[name] for name in priced}
        calls = count(rest["calls"], "more call") if rest["calls"] else "side requests"
        section.paragraphs.append(
            f"Not in that bill: {calls}, with {_tokens(rest)}. "
            + _why_unpriced(bill["unpriced_models"])
        )
    if bill["unpriced_tiers"]:
        section.paragraphs.append(
            f"No price is known for {', '.join(bill['unpriced_tiers'])}. The standard one is used."
        )
    return section


def _spending(bill: Json) -> Section:
    parts = sorted(bill["parts"].items(), key=lambda item: -item[1])
    rows = [
        [*_PARTS[part], money(dollars, of=bill["cost"]), percent(dollars / bill["cost"])]
        for part, dollars in parts
        if dollars or part != Part.SIDE
    ]
    return Section("Where the money went", table=Table(["Part", "What", "Cost", "Share"], rows, 2))


def _setting(engine: Json) -> str:
    return f"a budget of {engine['budget']:,} tokens" if engine["budget"] else "no budget set"


def _change(engine: Json) -> str:
    """Completes "hotset would have"."""
    logged, managed = spent(engine)
    difference, priced = abs(logged - managed), engine["logged_cost"]
    share = percent(difference / logged if logged else 0)
    if not difference:
        return "changed nothing"
    if priced and managed < logged:
        return f"saved {money(difference)}, which is {share} of the bill"
    if priced:
        return f"cost {money(difference)} more, which is {share} of the bill"
    return f"sent {share} {'fewer' if managed < logged else 'more'} prompt tokens"


def _account(engine: Json) -> str:
    logged, managed = spent(engine)
    if engine["logged_cost"]:
        text = f"The bill would have been {money(managed)} in place of {money(logged)}."
    else:
        text = f"It would have sent {managed:,} in place of {logged:,}."
    text += (
        f" That counts {count(engine['rewrites'], 'rewrite')} of the cache, and "
        f"{count(engine['recalls'], 'extra round')} to fetch what had been taken out."
    )
    if engine["logged_cost"] and (unpriced := engine["unpriced_logged_tokens"]):
        text += (
            f" Requests that have no price would have sent {engine['unpriced_tokens']:,} prompt "
            f"tokens in place of {unpriced:,}."
        )
    return text


def _why_not(budget: int, summary: Json) -> str:
    if summary["verdict"]["advice"] in TOO_SMALL:
        return f"A budget of {budget:,} tokens is too small for this work."
    return f"A budget of {budget:,} tokens costs more than having none."


def _saving(summary: Json, conversations: int, budget_is_set: bool) -> Section:
    section, advice = Section("What hotset would have saved"), summary["advice"]
    asked, managed = summary["bill"]["engine"], summary["bill"]["already_managed"]
    if not advice:
        if managed == conversations:
            section.lead = "This already went through hotset. To see what that saved:"
            section.command = "hotset stats"
        else:
            section.lead = "Nothing was replayed, as --bill none asks."
        return section
    section.lead = f"With {_setting(advice)}, hotset would have {_change(advice)}."
    paragraphs = section.paragraphs = [_account(advice)]
    if managed:
        paragraphs.append(f"{count(managed, 'conversation')} had been through hotset already.")
    if asked["budget"] != advice["budget"]:
        section.lead = f"{_why_not(asked['budget'], summary)} {section.lead}"
        paragraphs.append(
            f"With {_setting(asked)} it would have {_change(asked)}, and taken "
            f"{count(asked['recalls'], 'extra round')}. Set that only if you need a hard limit."
        )
    if budget_is_set and not advice["budget"]:
        paragraphs.append("Take the budget out of your hotset.toml or HOTSET_BUDGET first.")
    section.command = advice["command"]
    if not advice["saves"]:
        paragraphs.append("Leave things as they are. To measure new work without changing it:")
    elif section.command.startswith("hotset run"):
        paragraphs.append("Next, start your agent with:")
    else:
        paragraphs.append("Next, start the proxy, and give its address to your agent as base URL:")
    return section


def opening(summary: Json, *, budget_is_set: bool) -> list[Section]:
    """`budget_is_set` if the user's own settings have one, which the command would then use."""
    conversations = summary["read"]["conversations"] if "read" in summary else 1
    spending = [_spending(summary["bill"])] if summary["bill"]["cost"] else []
    return [_cost(summary), *spending, _saving(summary, conversations, budget_is_set)]
