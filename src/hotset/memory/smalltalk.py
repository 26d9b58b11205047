"""Messages that ask for nothing, such as "thanks", and so recall nothing."""

import re

from hotset.base.words import STOP_WORDS, terms

LONGEST = 120
_PLEASANTRIES = """
thanks thank thx ty cheers ok okay k yes yeah yep yup no nope sure fine good great nice cool perfect
awesome excellent brilliant wonderful right alright hi hello hey bye goodbye please lol haha hmm oh
ah wow appreciate appreciated understood noted tysm thanx np welcome worries sorry
merci oui non salut bonjour danke ja nein hallo tschüss gracias sí hola vale adiós grazie ciao
obrigado obrigada olá bedankt спасибо да нет привет شكرا धन्यवाद
谢谢 謝謝 好的 你好 ありがとうございます はい こんにちは 감사합니다 고마워요 네
"""
_BESIDE_THEM = """
much lot many got see sounds looks makes sense helps helpful help really morning evening night
afternoon day weekend rest bunch million u mate anyway everything exactly needed worked works
problem talk later soon take care now
beaucoup bien vielen dank schön muchas mille muito большое
"""
PLEASANTRIES = frozenset(terms(_PLEASANTRIES))
_EMPTY = PLEASANTRIES | STOP_WORDS | frozenset(terms(_BESIDE_THEM))
_PHRASES = "got it,i see,makes sense,vielen dank,will do,take care,how are you,see you,that worked"
_WHOLE = [phrase.split() for phrase in _PHRASES.split(",")]
_DRAWN_OUT = re.compile(r"([a-z])\1{2,}")


def is_small_talk(text: str) -> bool:
    if len(text) > LONGEST:
        return False
    words = [word for word in terms(_DRAWN_OUT.sub(r"\1", text)) if word[0].isalnum()]
    if not words or words in _WHOLE:
        return True
    asks = "?" in text and not STOP_WORDS.isdisjoint(words)  # "OK, who am I?"
    return not asks and _EMPTY.issuperset(words) and not PLEASANTRIES.isdisjoint(words)
