"""The page of guarantees stays tied to the tests."""

import re

from tests.harness import ROOT

PAGE = (ROOT / "docs" / "guarantees.md").read_text()
CITATION = re.compile(r"`([^`]+)::([^`]+)`")


def test_every_test_that_it_names_exists():
    missing = [
        f"{file}::{name}"
        for file, name in CITATION.findall(PAGE)
        if not re.search(rf"^(async )?def {name}\(", (ROOT / file).read_text(), re.MULTILINE)
    ]
    assert missing == []


def test_every_guarantee_names_a_test():
    tables = re.findall(r"^\| Guarantee \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    assert tables
    assert [row for row in "".join(tables).splitlines() if not CITATION.search(row)] == []
