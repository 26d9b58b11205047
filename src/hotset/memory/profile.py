"""The profile: the user's standing instructions and lasting facts, which a prompt always has."""

import re
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from hotset.base.tokens import count_tokens
from hotset.memory.quoting import note
from hotset.memory.records import MemoryRecord, gist
from hotset.memory.text import sentences

Profiler = Callable[[str], Iterable[str]]
"""Given a message of the user's, the lines that it adds to their profile."""

LINE_CHARS = 300
LONGEST_MESSAGE = 1_500
"""A longer one is mostly pasted text, so only its first and last sentence count."""
MOST_LINES = 50
ITEM_CHARS = 60
"""With no bullet, a longer line is pasted text and not part of a list."""
UNSURE = "?"
"""Ends the key of a line that may be meant just once. It can be replaced, but replaces none."""
HEADING = "The user's standing instructions and facts, oldest first. A later one overrides."


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile("|".join(choices), re.IGNORECASE)


_OPENING = (
    r"^(?:[-*\u2022] )?(?:(?:and|also|oh|ok|okay|please|so|but|btw|by the way|one more thing|hi"
    r"|hello|thanks|important|rule|note|make sure(?: that)?(?: you| to)|be sure to|remember to)"
    r"[,:]? )*"
)
_I_AM = r"\b(?:I'm|I am) (?:not |no longer |now |also |a |an )*"
_LANGUAGES = (
    "English|French|German|Spanish|Italian|Portuguese|Dutch|Swedish|Polish|Russian|Ukrainian"
    "|Turkish|Arabic|Hebrew|Hindi|Chinese|Mandarin|Japanese|Korean|Vietnamese|Thai|Indonesian"
    "|Danish|Norwegian|Finnish|Czech|Greek|Romanian|Hungarian|Catalan|Persian|Urdu|Bengali|Tamil"
    "|Swahili|Tagalog|Malay|Cantonese"
)
_ASKING = (
    r"(?:^|[,;:] |\b(?:please|and|always|only|just|now|now on|let's|(?:can|could|will|would) "
    r"(?:you|we)|that you|you (?:to|should|must|can)) )"
)
"""What comes before an order, and not before a report that someone does the same."""
_NO_ORDER = (
    r"(?!(?:mind|again|before|ever again|the|an?|this|that|so|too|been|got|gotten|had|heard|saw"
    r"|seen|was|were|did|done|made|came|went|took|knew|thought|said|told|found|felt|paid|sent|gave"
    r"|has|happy|glad|good|nice|(?!embed)\w+[^e\W]ed|\w\w+ing(?<!bring)|\w+[^asu\W]s)\b)"
)
"""Customers drop the subject, as in "Never received it" and "Always fails"."""
_REPLIES = r"(?:answers|replies|responses|messages)"
_STYLE = r"(?:emojis?|bullet(?: point)?s|markdown|jargon|tables|em.dashes|exclamation marks)"
_STUDYING = (
    r"\b(?:research\w*|writ\w+|papers?|stud(?:y|ies|ying)|reports?|articles?|trials?|data|thesis"
    r"|sources|statistics|(?:question|curious|read|reading|learn) (?:is )?about)\b"
)
_HEALTH = _pattern(
    # To miss an allergy is worse than to keep a remark, so only plain study of one is left out.
    rf"\b(?:I|my|we)\b(?:(?!{_STUDYING}).){{0,60}}"
    r"\b(?:allerg|intoleran|diabet|asthma|epilep|co?eliac|pregnant)",
    rf"{_OPENING}allergic to\b",
    r"\bI (?:can't|cannot|don't|do not|never) (?:eat|drink)\b",
    r"\bI(?: take|(?:'m| am) (?:on|taking)) (?:insulin|warfarin|blood thinners|medication)",
    r"\b(?:je|ich|soy|tengo|sou|sono)\b.{0,40}\ball?[eé]rg",
    r"我.{0,20}过敏|アレルギー(?:があり|です)|меня аллерги",
)
_SPEAK_IN = (
    r"(?:answer|reply|respond|speak|talk|continue|write(?= to me)|keep \w+ing)"
    rf"(?: to)?(?: me)?(?: only| always)? in (?:{_LANGUAGES})\b"
)
_SPEAK_IN_OTHERS = (
    r"\b(?:antworte|sprich)\b.{0,20} auf \w+sch\b|\b(?:h[aá]blame|parle[z-]+moi) en \w+"
)
_THIS_ONCE = (
    r":| (?:just )?(?:this (?:time|once)|once)\b| (?:to|for) (?:this|that|these|it|him|her|them"
    r"|the|my|our|his|their)\b(?! (?:chat|conversation|rest|whole)\b)"
)
_NO_NAME = (
    r"(?!(?:(?:mon|tues|wednes|thurs|fri|satur|sun|to)days?|tomorrow|tonight|asap|now|back|later"
    r"|soon|when|if|at|on|in|after|before|next|this|any\w*|please|maybe|urgently)\b)"
)
_FACTS = _pattern(
    rf"^(?!.*\b(?:this|that|these|it|following),? and\b).*{_ASKING}{_SPEAK_IN}(?!{_THIS_ONCE})",
    _SPEAK_IN_OTHERS,
    r"\bmy name(?: is|'s) (?-i:[A-Z])",
    rf"{_OPENING}my name(?: is|'s) \w+\W*$",
    rf"{_OPENING}(?:you can |just )?call me {_NO_NAME}(?-i:[A-Z])",
    r"\b(?:prefer|like) to be called (?-i:[A-Z])",
    r"\bI(?: (?:now )?live|(?:'m| am) based) in (?-i:[A-Z])",
    r"\bI(?:'ve| have)? moved to (?-i:[A-Z])(?!.* and (?:click|tapp|press|open|select)ed\b)",
    rf"{_I_AM}(?:vegan|vegetarian|pescatarian)\b",
    r"\bmy time ?zone is\b",
)
_FOR_GOOD = r"always|from (?:now|here) on|going forward|in future|ab (?:jetzt|sofort)|immer"
_FILLER = (
    rf"(?:{_FOR_GOOD}|actually|now|only|just|instead|please|thanks|sorry|no|let's|these days"
    r"|(?:can|could|will|would) (?:you|we)|you (?:should|must|can)|I(?:'d)? (?:want|like) you to)"
)
_PROPER = r"(?-i:[A-Z][^\W\dA-Z])[\w'-]*\.?"
_NAME = rf"{_PROPER}(?: {_PROPER})*"
_DIET = r"(?:a )?(?:vegan|vegetarian|pescatarian)"
# A line has a subject only if it says nothing else, which would be lost with it. "I moved to" has
# none, since its wording does not tell a town from a database.
_SUBJECTS = {
    subject: _pattern(rf"{_OPENING}(?:{_FILLER},? )*(?:{statement})(?:,? {_FILLER})*[.!?]*$")
    for subject, statement in {
        "language": f"{_SPEAK_IN}|{_SPEAK_IN_OTHERS}",
        "name": rf"my name(?: is|'s) {_NAME}",
        "nickname": rf"(?:call me|I(?:'d)? (?:prefer|like) to be called) {_NO_NAME}{_NAME}",
        "home": rf"I(?: (?:now )?live|(?:'m| am) (?:now )?based) in {_NAME}(?:, {_NAME})?",
        "diet": rf"I(?:'m| am) (?:(?:now |no longer )?{_DIET}|not {_DIET} any ?more)",
        "zone": rf"my time ?zone is (?:now )?(?:{_NAME}(?:/\w+)*|(?-i:[A-Z]{{2,4}})[-+:\d]*)",
    }.items()
}
# These two are also asked for a single reply, or a telephone call.
_SURE = {
    "language": _pattern(rf"\b(?:{_FOR_GOOD}|continue|keep|me|moi|h[aá]blame)\b"),
    "nickname": _pattern(rf"\b(?:{_FOR_GOOD}|called)\b"),
}
_STANDING = _pattern(
    rf"{_OPENING}(?:you (?:should|must) )?(?:always|never(?:,? ever)?|(?:don't|do not) ever) "
    rf"{_NO_ORDER}\w",
    r"\b(?:I(?:'d| would)? (?:want|need|like) you to|(?:can|could) you) (?:always|never)\b",
    r"(?<!\bas), always\W*$",
    rf"{_OPENING}(?:whenever|every time|when) (?:I (?:ask|say)\b|you (?:answer|reply)\b"
    r"|(?:I (?:send|paste)|you (?:give|quote|mention|write|cite|show))\b[^,]*, (?!(?:it|I|the"
    r"|nothing|there|my)\b))",
    rf"{_OPENING}(?:remember|keep in mind|note)(?: that|[:,])? (?:I|my)\b",
    rf"{_OPENING}keep (?:all )?(?:your |the )?{_REPLIES}\b",
    rf"{_OPENING}(?:stop using|(?:don't|do not) use|no|avoid) {_STYLE}",
    rf"{_OPENING}(?:don't|do not|avoid|use)\b.* in (?:all )?your {_REPLIES}\b",
    rf"{_OPENING}(?:only (?:contact|reach) me|(?:don't|do not) (?:call|phone|text|email) me)\b",
    rf"\b(?:from now on|from here on|(?:for|in) (?:all )?(?:your )?future {_REPLIES})\b",
    rf"{_OPENING}(?:going forward|in future)\b",
    rf"{_OPENING}(?:use|send|keep|give|show|put|call|include|answer|reply|address)\b"
    r".*\b(?:going forward|in future)\b",
    r"\bfor the rest of (?:this|our) (?:chat|conversation)\b",
    rf"{_OPENING}I(?:'d| would)? prefer(?! (?:the (?:\w+ (?:one|option)|first|second|last|former"
    r"|latter)|option|this|that|it)\b)\b",
    rf"{_OPENING}I work (?:at|as|for)\b",
    rf"{_I_AM}(?:\d\d? years old|blind|deaf|hard of hearing|colou?r-?blind|dyslexic"
    r"|(?:gluten|dairy).free)\b",
    r"\bmy pronouns\b|\bI use a (?:wheelchair|screen reader)\b",
    r"\bI (?:keep|only eat|eat only) (?:kosher|halal)\b",
    r"\b(?:je suis|ich bin|soy|sono|sou) v[eé]g(?:an|[eé]tari)",
    r"\b(?:désormais|dorénavant|à partir de maintenant|a partir de (?:ahora|agora)"
    r"|ab (?:jetzt|sofort)|d'ora in poi)\b",
    r"\b(?:répond|antwort|respond|contesta|rispond|отвеча)[\w-]*(?: \w+)? "
    r"(?:toujours|immer|siempre|sempre|всегда)\b",
    r"^(?:siempre|nunca|sempre|всегда|никогда) \w",
    r"从现在(?:开始|起)|(?:始终|总是|一直|以后)都?用|常に.{1,20}で(?:答|返)",
)
_BLOCK = re.compile(r"(```[^\n]*?```)|```.*?(?:```|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_GAP = "\0"
"""Stands for a block of code or a quoted mail, so that no list runs on over it."""
_QUOTATION = re.compile(r'```[^\n]*?```|"[^"\n]*"|\u201c[^\u201c\u201d\n]*\u201d')
_HANDS_OVER = _pattern(
    r"(?:[,;]| and| so) (?:please |(?:can|could) you )?"
    r"(?:check|review|summari[sz]e|translate|read|look|fix|tell|is|are|which|what|here)\b[^,;]*$"
)
"""What follows "I'm vegan, so check this menu:" is pasted, and no part of the fact."""
_UNFINISHED = _pattern(r"(?:[:,\uff1a]|\b(?:to|with|in|of|and|or|are|is|following))$")
_BULLET = r"[ \t]*(?:[-*\u2022]|\d+[.)])[ \t]+"
_LIST = re.compile(
    rf"(?:\s*\n{_BULLET}[^\n]+)+|(?:[ \t\r]*\n[^\n{_GAP}]{{1,{ITEM_CHARS}}}$)+", re.MULTILINE
)


def lasting(message: str) -> list[str]:
    """The sentences that read as a standing instruction, or as a lasting fact about the user."""
    text = _BLOCK.sub(lambda block: block[1] or f"\n{_GAP}\n", message)
    # A quotation belongs to its sentence, but its words are not the user's, and decide nothing.
    masked = _QUOTATION.sub(_masked, text)
    said = [sentence for sentence in sentences(masked) if sentence != _GAP]
    lines: list[str] = []
    end = taken = 0
    for number, sentence in enumerate(said):
        start = masked.index(sentence, end)
        end = start + len(sentence)
        is_pasted = len(message) > LONGEST_MESSAGE and 0 < number < len(said) - 1
        if is_pasted or start < taken or len(sentence) > LINE_CHARS or not _lasts(sentence):
            continue
        goes_on = _UNFINISHED.search(sentence) and not _HANDS_OVER.search(sentence)
        listed = _LIST.match(text, end, end + LONGEST_MESSAGE) if goes_on else None
        taken = listed.end() if listed else end
        lines += _with_items(text[start:end], listed[0] if listed else "")
    return lines


def _masked(quotation: re.Match[str]) -> str:
    """As long as it was, with an end that may still end the sentence."""
    text = quotation[0]
    return (
        text.replace(" ", "_") if len(text) < 14 else text[0].ljust(len(text) - 2, "_") + text[-2:]
    )


def _with_items(lead: str, listed: str) -> Iterator[str]:
    """A list too long for one line takes several, each with the words that led into it."""
    line = lead
    for row in listed.splitlines():
        item = re.sub(f"^{_BULLET}", "", row).strip()
        if not item or len(f"{lead} {item}") > LINE_CHARS:
            continue
        if len(f"{line}; {item}") > LINE_CHARS and line != lead:
            yield line
            line = lead
        line += f" {item}" if line == lead or line[-1] in ",;." else f"; {item}"
    yield line


def _lasts(sentence: str) -> bool:
    plain = sentence.replace("\u2019", "'")
    if plain.endswith("?") and re.match(r"(?i)wh|how|am |is |are |do |does |did |should ", plain):
        return False
    return bool(_STANDING.search(plain) or _HEALTH.search(plain) or _FACTS.search(plain))


def subject_of(line: str) -> str | None:
    """What a newer line must be about to replace this one. Nothing replaces a line on health."""
    plain = line.replace("\u2019", "'")
    if len(plain) > LINE_CHARS or _HEALTH.search(plain):
        return None
    for subject, pattern in _SUBJECTS.items():
        if pattern.match(plain):
            is_sure = subject not in _SURE or _SURE[subject].search(plain)
            return subject if is_sure else subject + UNSURE
    return None


def in_force(newest_first: Iterable[MemoryRecord]) -> list[MemoryRecord]:
    """Most important first: what was written by hand, then health, then the newest."""
    lines: dict[str, MemoryRecord] = {}
    for record in newest_first:
        key = record.key or ""
        if key.removesuffix(UNSURE) not in lines:
            lines.setdefault(key if key and key[-1] != UNSURE else gist(record.text), record)
    ranked = sorted(lines.values(), key=lambda r: (bool(r.source), not _HEALTH.search(r.text)))
    return [record for n, record in enumerate(ranked) if n < MOST_LINES or not record.source]


def fitting(ranked: Iterable[MemoryRecord], budget: int) -> list[MemoryRecord]:
    """Those that fit the budget once they are quoted."""
    kept, budget = [], budget - count_tokens(quoted_lines([""]))
    for record in ranked:
        if (tokens := count_tokens(record.text) + 2) <= budget:
            kept.append(record)
            budget -= tokens
    return kept


def oldest_first(records: Iterable[MemoryRecord]) -> list[str]:
    newest_first = sorted(records, key=attrgetter("at"), reverse=True)
    return [record.text for record in reversed(newest_first)]


def quoted_lines(lines: list[str]) -> str:
    """Empty if there are no lines."""
    return note("profile", HEADING, "\n".join(f"- {line}" for line in lines)) if lines else ""
