"""Whatever a `.memql` file holds, checking it gives a verdict, and what passes can be served."""

import re

from hypothesis import given
from hypothesis import strategies as st

from memql.api import openapi
from memql.core import core_domains
from memql.language.checker import check
from memql.language.diagnostics import render
from memql.store.reads.queries import Lowered
from tests.harness import ROOT
from tests.unit.fuzz.damage import any_text, damaged, fuzzing

TOKEN = re.compile(r'\s*(?:"(?:[^"\\\n]|\\.)*"|@?\w+|[=!<>:]=|=>|&&|\|\||\?\?|//.*|\S)')
EXAMPLES = {
    manifest.parent.name: {file.name: file.read_text() for file in manifest.parent.glob("*.memql")}
    for manifest in sorted((ROOT / "examples").glob("**/memql.toml"))
}
FILES = [
    (is_core, domain, name, TOKEN.findall(text))
    for is_core, domains in ((False, EXAMPLES), (True, core_domains()))
    for domain, files in domains.items()
    for name, text in sorted(files.items())
    if name.endswith(".memql")
]
EXTREMES = [
    "\0",
    "\r",
    "\ufeff",
    ' "\\u',
    ' "\\ud800"',
    " 1e999",
    " " + "9" * 5000,
    " /*",
    " (" * 300,
]
SPARES = (
    st.sampled_from(sorted({token for *_, tokens in FILES for token in tokens}))
    | st.sampled_from(EXTREMES)
    | any_text
)


@fuzzing
@given(st.data())
def test_a_damaged_file_gets_a_verdict(data):
    is_core, domain, name, tokens = FILES[data.draw(st.integers(0, len(FILES) - 1))]
    text = data.draw(damaged(tokens, SPARES))
    core = core_domains()
    edited = {domain: (core if is_core else EXAMPLES)[domain] | {name: text}}

    checked = check(
        {} if is_core else edited,
        core=core | edited if is_core else core,
        connectors=["warehouse", "shopify", "stripe", "folder"],
    )

    assert bool(checked.program) != bool(checked.refusals)
    for refusal in checked.refusals:
        assert refusal.code in render(refusal)
    if program := checked.program:
        for query in program.queries.values():
            Lowered(program, query)
        assert openapi.encoded(program)
