"""The SDK stands alone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
SERVER_ONLY = {"foureyes", "fastapi", "uvicorn", "sqlalchemy", "alembic", "pycasbin", "pydantic"}

CALL = """
from importlib.util import find_spec
from foureyes_sdk import Client

assert not any(map(find_spec, ["foureyes", "ledger", "authz", "approvals", "projections"]))
print(Client().tool(lambda text: text, name="echo")("it works"))
"""


@pytest.mark.skipif(UV is None, reason="needs uv")
def test_the_sdk_installs_and_works_outside_the_checkout(tmp_path, agent_env):
    def run(*command, check=True):
        return subprocess.run(
            command, cwd=tmp_path, env=agent_env, capture_output=True, text=True, check=check
        )

    python = tmp_path / "venv/bin/python"
    run(UV, "build", "--wheel", "--out-dir", "dist", ROOT / "sdk")
    run(UV, "venv", "--python", sys.executable, "venv")
    run(UV, "pip", "install", "--python", python, *tmp_path.glob("dist/*.whl"))

    listed = json.loads(run(UV, "pip", "list", "--python", python, "--format", "json").stdout)
    assert SERVER_ONLY.isdisjoint(package["name"] for package in listed)
    assert run(python, "-I", "-c", CALL).stdout == "it works\n"
    gateway = run(python.with_name("foureyes-mcp"), "--", "true", check=False)
    assert "./sdk[mcp]" in gateway.stderr
