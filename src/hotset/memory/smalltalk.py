"""Messages that ask for nothing, such as "thanks", and so recall nothing."""

from hotset.base.words import STOP_WORDS, terms

LONGEST = 120
_PLEASANTRIES = """
thanks thank thx ty cheers ok okay k yes yeah yep yup no nope sure fine good great nice cool perfect
awesome excellent brilliant wonderful right alright hi hello hey bye goodbye please lol haha hmm oh
ah wow appreciate appreciated understood noted
merci oui non salut bonjour danke ja nein hallo tschüss gracias sí hola vale adiós grazie ciao
obrigado obrigada olá bedankt спасибо да нет привет شكرا धन्यवाद
谢谢 謝謝 好的 你好 ありがとうございます はい こんにちは 감사합니다 고마워요 네
"""
_BESIDE_THEM = """
much lot many got see sounds looks makes sense helps helpful help really morning evening night
beaucoup bien vielen dank schön muchas mille muito большое
"""
PLEASANTRIES = frozenset(terms(_PLEASANTRIES))
_EMPTY = PLEASANTRIES | STOP_WORDS | frozenset(terms(_BESIDE_THEM))
_WHOLE = (["got", "it"], ["i", "see"], ["makes", "sense"], ["vielen", "dank"])


def is_small_talk(text: str) -> bool:
    if len(text) > LONGEST:
        return False
    words = [word for word in terms(text) if word[0].isalnum()]
    if not words or words in _WHOLE:
        return True
    asks = "?" in text and not STOP_WORDS.isdisjoint(words)  # "OK, who am I?"
    return not asks and _EMPTY.issuperset(words) and not PLEASANTRIES.isdisjoint(words)
