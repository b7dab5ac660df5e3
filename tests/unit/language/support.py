"""Checks and evaluates small pieces of source beside a fixed concept."""

from memql.language.checker import check
from memql.language.scope import Ambient, Scope
from memql.language.standalone import compile_expression
from memql.language.values import Row, as_plain, parse_json

NOW = "2026-01-02T03:04:05Z"
CORE = {
    "base": {
        "all.memql": """
            concept user { name string }
            @actor shape caller { actor.userId  actor.role  actor.isOwner }
            trait isLive = row => row.deleted != true
            @executor("clock") @requiresCapability("execute", "cluster")
            builtin clock { zone string }
            @sideEffect("read") capability fs.readFile { args { path string! } }
        """
    }
}
BOOK = """
concept book {
  title     string!
  state     enum("draft", "listed")
  copies    int
  signed    bool
  tags      []string
  extra     any
  sellerId  string
  print { year int }
}
query book books { paginate 10 }
mutation book save {
  args { id string  state string }
  update { id: args.id, state: args.state }
}
"""


def check_domains(domains):
    return check(domains, core=CORE, connectors=["erp"])


def checked(source, **files):
    return check_domains({"shop": {"book.memql": BOOK, "automations.memql": source, **files}})


def codes(source, **files):
    return [refusal.code for refusal in checked(source, **files).refusals]


def warnings(source):
    result = checked(source)
    assert result.refusals == []
    return [warning.code for warning in result.warnings]


def load(source, **files):
    result = checked(source, **files)
    assert [str(refusal) for refusal in result.refusals] == []
    return result.program


def scope(args=None, actor=None, **names):
    return Scope(args or {}, actor, Ambient(), names, now=NOW)


def stored(payload):
    return Row("v1:shop:book:b1", "v1:shop:book", "object", 1, NOW, "ada", {}, payload)


def evaluate(expression, args="{}", row="{}", source="", actor=None):
    evaluator = compile_expression(checked(source), expression)
    return as_plain(evaluator(scope(parse_json(args), actor, row=stored(parse_json(row)))))
