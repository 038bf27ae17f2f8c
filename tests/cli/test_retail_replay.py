"""Real agent traffic, through a live server."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.desk import derived_tables

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_retail_recording_is_recorded_traced_verified_and_rebuilt(tenant, shared):
    tenant.cli("policy", "apply", EXAMPLES / "retail-policy.yaml")
    command = [sys.executable, EXAMPLES / "replay.py", shared / "recordings/retail.jsonl"]
    command += ["--url", tenant.servers[0].url, "--agent", tenant.token("agent:support-bot")]
    command += ["--reviewer", tenant.token("user:mei"), "--reviewer", tenant.token("user:omar")]

    first, second = (json.loads(subprocess.check_output(command)) for _ in range(2))

    actions = tenant.client("user:audrey").all("/v1/actions", limit=1000)
    assert (len({each["request_id"] for each in actions}), len(actions)) == (114, 873)
    assert first["executed"] == first["succeeded"] + first["failed"] > 800
    assert first["reviewed"] and first["rejected"] and first["denied"]
    assert (second["executed"], second["succeeded"]) == (0, first["succeeded"])

    events = json.loads(tenant.cli("trace", "#W7181492", "--json").stdout)["items"]
    assert len({event["action_id"] for event in events} - {None}) == 9
    assert len([event for event in events if event["type"] == "intent"]) == 5
    assert len({event["request_id"] for event in events}) == 5

    live = derived_tables(tenant)
    tenant.cli("verify")
    tenant.cli("rebuild")
    assert derived_tables(tenant) == live
