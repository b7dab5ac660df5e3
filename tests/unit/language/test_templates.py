"""Prompt templates."""

from decimal import Decimal

import pytest

from memql.errors import Invalid
from memql.language.templates import render
from tests.unit.language.support import checked

DATA = {
    "name": "Ana",
    "rows": [{"title": "Kettle", "stock": 0}, {"title": "Mug", "stock": 3}],
    "price": Decimal("4.5"),
    "byId": {"b": 2, "a": 1},
    "trap": "{{.name}}",
}


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Hi {{.name}}{{.absent.deeper}}!", "Hi Ana!"),
        ("{{.trap}}", "{{.name}}"),
        ("{{.byId}}", '{"a":1,"b":2}'),
        ("a \n {{- /* gone }} */ -}} \n b", "ab"),
        ("{{range .rows}}{{.title}}/{{$.name}} {{end}}", "Kettle/Ana Mug/Ana "),
        ("{{range $i, $r := .rows}}{{if $i}}, {{end}}{{$r.title}}{{end}}", "Kettle, Mug"),
        ("{{range $k, $v := .byId}}{{$k}}={{$v}};{{end}}", "a=1;b=2;"),
        ("{{range .absent}}x{{else}}none{{end}}", "none"),
        ('{{if eq .name "Bo"}}1{{else if gt (len .rows) 1}}2{{else}}3{{end}}', "2"),
        ("{{with index .rows 1}}{{.stock}}{{end}}", "3"),
        ('{{$n := or .absent "}}"}}{{$n}}', "}}"),
        ('{{.price | printf "%q owes %.2f, 5%%" .name}}', '"Ana" owes 4.50, 5%'),
        ("{{and true (not nil) `raw`}}", "raw"),
    ],
)
def test_a_template_renders(template, expected):
    assert render(template, DATA) == expected


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("{{if .name}}", "has no `end`"),
        ("{{end}}", "closes nothing"),
        ("{{.name", "never closed"),
        ("{{(len .rows}}", "never closed"),
        ("{{prinf .name}}", "did you mean `printf`"),
        ("{{index .rows 9}}", "does not fit its data"),
        ("{{lt .name 1}}", "does not fit its data"),
        ("{{range $.rows}}" * 20 + "{{end}}" * 20, "loops 100,000 times"),
    ],
)
def test_a_bad_template_says_why(template, complaint):
    with pytest.raises(Invalid, match=complaint):
        render(template, DATA)


def test_a_template_that_cannot_run_is_a_warning_at_load():
    source = '@level("fast") @templateFile("p.tmpl") prompt p { a any }'
    result = checked(source, **{"p.tmpl": "{{shout .a}}"})
    assert result.program and [each.code for each in result.warnings] == ["template_invalid"]
