import pytest

from hotset.base import bm25


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("cached retries", "It caches each retry.", "Nothing of the kind."),
        ("cat", "The cat sat.", "Concatenate the catalogue."),
        ("退款政策", "我们的退款政策是三十天", "今天天气很好"),
        ("resume", "Son résumé est prêt", "Rien ici"),
        ("parse header", "def parseHTTPHeader(line):", "def sparse(line):"),
        ("to be", "To be or not", "Nothing"),
    ],
)
def test_a_query_finds_whole_words_in_any_form_and_script(query, wanted, other):
    assert bm25.ranked([other, wanted], query, identifiers=True) == [1]


def test_rare_words_repeats_and_short_texts_count_for_more():
    assert bm25.ranked(["red fox", "red hen", "old dog", "red cow"], "red dog")[0] == 2
    assert bm25.ranked(["fox hen cow", "fox fox cow"], "fox") == [1, 0]
    assert bm25.ranked(["fox hen cow dog", "fox"], "fox") == [1, 0]


@pytest.mark.parametrize("texts", [[], [""], ["...", "\ud800"]])
def test_texts_with_no_words_score_nothing(texts):
    assert bm25.scores(texts, "fox") == bm25.scores(texts, "") == [0.0] * len(texts)
