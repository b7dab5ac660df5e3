"""Which statements count as the same, and which as near."""

import pytest

from memql.spine.words import signature, similarity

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
    assert 0.82 < similarity(LONG, f"Please {LONG.replace('the products', 'all products')}") < 1


@pytest.mark.parametrize(
    "other",
    [
        LONG.replace("10", "100"),
        LONG.replace("over", "under"),
        LONG.replace("sold", "never sold"),
        LONG.replace("sold", "haven\u2019t sold"),
        "list the warehouse in the northern products that sold over 10 units last week",
    ],
)
def test_a_number_a_negation_or_another_order_is_not(other):
    assert similarity(LONG, other) == 0
