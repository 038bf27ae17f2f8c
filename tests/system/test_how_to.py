"""The commands of docs/rollout.md, run as they are written, on two real recordings."""

import json
import re

import pytest

from authz.yaml_document import Document
from foureyes.service.policy.yaml_edit import set_value
from tests.support.pages import ROOT, shell, snippets

PATH = "docs/rollout.md"

TELECOM_EDITS = """
tools:
  get_customer_by_phone: {risk: read}
  get_details_by_id: {risk: read, business_id: args.id}
  get_bills_for_customer: {risk: read}
  get_data_usage: {risk: read}
  transfer_to_human_agents: {risk: read}
  refuel_data: {risk: medium, business_id: args.line_id}
members:
  "user:mei": [reviewer, admin]
"""


def edit(file, values):
    text = file.read_text()
    for section, entries in Document(values).data.items():
        for name, entry in entries.items():
            leaves = entry.items() if isinstance(entry, dict) else [(None, entry)]
            for key, value in leaves:
                text = set_value(text, tuple(filter(None, (section, name, key))), value)
    file.write_text(text)


@pytest.mark.parametrize(
    ("domain", "tool", "calls", "reads"),
    [("retail", "return_delivered_order_items", 873, 703), ("telecom", "refuel_data", 207, 176)],
)
def test_from_a_recording_to_a_canary(running_site, shared, tmp_path, domain, tool, calls, reads):
    site = running_site("sqlite").for_tenant(f"how-to-{domain}")
    for name in (f"{domain}.jsonl", f"{domain}.tools.json"):
        (tmp_path / name).symlink_to(shared / "recordings" / name)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    init, *steps = (
        each.replace("retail.", f"{domain}.").replace("return_delivered_order_items", tool)
        for each in snippets(PATH, "sh")
    )

    shell(site, init, folder=tmp_path)
    edits = snippets(PATH, "yaml")[0] if domain == "retail" else TELECOM_EDITS
    edit(tmp_path / "policy.yaml", edits)
    printed = shell(site, "echo ====\n".join(steps), folder=tmp_path)
    offline, suggesting, supervised, canary, back = printed.split("====\n")

    assert f"with {calls} tool calls" in offline
    assert re.search(rf"total +{calls} +{reads} +0 +{calls - reads} +0 +0\n", offline)
    first, second = json.loads(suggesting), json.loads(supervised.splitlines()[1])
    assert "reviewed" not in first and first["executed"] == first["actions"] - first.get(
        "suggested", 0
    )
    assert "suggested" not in second and second["reviewed"] > 0
    assert re.search(rf"{tool} +supervised +[1-9].* (needs|people agreed)", supervised)
    assert "Version 3 is in force." in canary
    assert back == "Version 4 is in force.\n"
    ada = site.client("user:mei")
    assert ada.get("/v1/policy")["text"] == (tmp_path / "supervised.yaml").read_text()
    assert "# A tool that is not listed is denied." in ada.get("/v1/policy/versions/3")["text"]
    if domain == "retail":
        assert first["suggested"] > 0
        assert re.search(rf"{tool}: review -> run, [1-9] imported", canary)
        assert len(ada.all("/v1/events", business_id="#W7181492", type="tool_call")) == 9
