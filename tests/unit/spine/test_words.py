"""Which statements count as the same, and which as near."""

import pytest

from memql.spine.words import compared, signature

LONG = "list the products in the northern warehouse that sold over 10 units last week"


def test_case_spacing_and_punctuation_do_not_count():
    assert signature("\ufeffList  the “sold-out” items,\r\nnow!") == "list the sold out items now"
    assert signature("Café") == signature("cafe\u0301")


@pytest.mark.parametrize(
    ("one", "other"),
    [("add 1.5", "add 1 5"), ("add -5", "add 5"), ("stock > 3", "stock < 3"), ("5 $", "5 €")],
)
def test_signs_and_symbols_do(one, other):
    assert signature(one) != signature(other)


def test_a_word_more_is_near():
    other = f"Please {LONG.replace('the products', 'all products')}"
    assert compared(LONG, other) == (0.957, ["all"])


@pytest.mark.parametrize(
    ("one", "other", "differences"),
    [
        (LONG, LONG.replace("10", "100"), ["10", "100"]),
        (LONG, LONG.replace("sold", "haven\u2019t sold"), ["haven't"]),
        ("not paid and not sent", "not paid and sent", ["not"]),
    ],
)
def test_every_word_that_differs_is_named(one, other, differences):
    assert compared(one, other)[1] == differences


def test_the_same_words_in_another_order_differ():
    assert "york" in compared("from Leeds to York", "from York to Leeds")[1]
