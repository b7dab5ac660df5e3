"""The example TypeScript client, generated from a running engine's /openapi.json."""

import os
import shutil
import subprocess

from tests.harness import OWNER_KEY, ROOT, SHOP


async def test_it_type_checks_against_the_program_and_runs(spawn, tmp_path):
    dev = await spawn("dev", SHOP, env={"MEMQL_SYNC_ENABLED": "false"})
    ignored = shutil.ignore_patterns("node_modules", "dist")
    project = shutil.copytree(ROOT / "examples/typescript", tmp_path / "client", ignore=ignored)
    env = os.environ | {"MEMQL_URL": dev.url, "MEMQL_KEY": OWNER_KEY}

    def npm(*arguments, succeeds=True):
        done = subprocess.run(
            ["npm", *arguments], cwd=project, env=env, capture_output=True, text=True
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout

    npm("install", "--no-audit", "--no-fund")
    npm("run", "generate")
    npm("run", "build")

    printed = npm("--silent", "start").splitlines()
    assert "v1:shop:product: Mirror of warehouse" in printed
    assert "v1:shop:price: Origin, mirrored to warehouse" in printed
    assert printed[-3:] == [
        "kettle costs 42.00",
        "kettle reached version 1",
        "Products are renamed in warehouse",
    ]

    main = project / "src/main.ts"
    main.write_text(main.read_text().replace("cents: 4200", 'cents: "4200"'))
    assert "not assignable to type 'number'" in npm("run", "build", succeeds=False)
