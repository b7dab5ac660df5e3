"""Schemathesis, against every operation of `/openapi.json`: no 500, no hang, no stray reply."""

import asyncio
import os
import sys

import pytest

from tests.harness import OWNER_KEY

EXAMPLES = os.environ.get("FUZZ_EXAMPLES")
CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance,ignored_auth"
CONFIG = """
[dictionaries]
concepts.values = ["v1:kinds:thing", "v1:shop:product", "v1:shop:price", "v1:platform:outboxEntry"]
connectors.values = ["warehouse"]

[parameters]
concept = { dictionary = "concepts", probability = 0.8 }
"body.conceptId" = { dictionary = "concepts", probability = 0.8 }
connector = { dictionary = "connectors", probability = 0.8 }
"body.connector" = { dictionary = "connectors", probability = 0.8 }
"""
"""Names that exist, so that requests get past the first lookup."""
KINDS = """
concept thing {
  name   string! @maxLength(20)
  size   int @minimum(0)
  ratio  float
  due    datetime
  kind   enum("a", "b")
  tags   []string
  extra  object
}

mutation thing add {
  args {
    id     string
    name   string!
    size   int
    ratio  float
    due    datetime
    tags   []string
    extra  object
  }
  insert { id: args.id, args.name, args.size, args.ratio, args.due, args.tags, args.extra }
}

query thing matching {
  args {
    names   []string!
    prefix  string!
    size    int!
    ratio   float!
    due     datetime!
  }
  filter row => row.name in args.names || row.name startsWith args.prefix
    || row.size > args.size || row.ratio <= args.ratio || row.due < args.due
  sort "ratio", "desc"
  paginate 3
}

query thing earlier {
  args { at string! }
  asOf args.at ?? latest
}

logic share {
  args {
    total  float!
    parts  int!
  }
  return args.total / args.parts
}
"""


@pytest.mark.timeout(3600 if EXAMPLES else 300)
async def test_no_request_makes_the_api_fail_or_hang(depot, spawn, tmp_path):
    (depot.folder / "kinds").mkdir()
    (depot.folder / "kinds" / "automations.memql").write_text(KINDS)
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    engine = await spawn("dev", depot.folder, "--data", tmp_path / "data")

    run = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{engine.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {OWNER_KEY}", "--checks", CHECKS),
        *("--phases", "examples,coverage,fuzzing" if EXAMPLES else "fuzzing"),
        *(("--max-examples", EXAMPLES) if EXAMPLES else ("--max-examples", "10", "--seed", "1")),
        *("--request-timeout", "30", "--suppress-health-check", "all", "--no-color"),
        # It waits for as long as it is asked to.
        *("--exclude-path-regex", "^/v1/changes/"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    report, _ = await run.communicate()

    assert run.returncode == 0, report.decode()
