"""How many findings ordinary work raises: `python -m benchmarks.findings FOLDER_OF_RECORDINGS`.

Each recording is replayed with a conversation starting every 5 seconds, and reviewers who take 20
seconds over a vote. Retail and airline use the example policies, and telecom the one that
`policy init --from-history` proposes.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any
from uuid import uuid4

from approvals import commands
from examples.replay import Facts
from foureyes.demo import history, shop, story
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.findings.findings import FindingFilter, list_findings
from foureyes.service.findings.scan import catch_up
from foureyes.service.inputs import Note
from foureyes.service.policy.yaml_edit import set_value
from foureyes.service.service import Service, operator
from foureyes.settings import Settings
from ledger import codec
from tests.support.shop import Shop
from tests.support.site import Site

EXAMPLES = Path(__file__).parents[1] / "examples"


def replay(desk: Any, agent: str, conversation: dict[str, Any], *, with_facts: bool) -> None:
    request_id, messages, facts = conversation["id"], conversation["messages"], Facts()
    results = (each["content"] for each in messages if each["role"] == "tool")
    for message in messages:
        if message["role"] == "user" and not with_facts:
            desk.say(agent, request_id, message["content"])
        for call in message.get("tool_calls") or ():
            tool, arguments = call["function"]["name"], codec.loads(call["function"]["arguments"])
            known = {"facts": facts.about(arguments), "on_behalf_of": facts.customer}
            action = desk.propose(
                tool, arguments, agent, request_id=request_id, **known if with_facts else {}
            )
            for reviewer in ("user:mei", "user:omar"):
                if action["status"] == "pending":
                    action = desk.vote(action, by=reviewer) or action
            result = next(results)
            if action["status"] == "approved" and desk.act(action, commands.Claim(arguments, "c")):
                failed = result.startswith("Error")
                desk.act(action, commands.Report("c", "failed" if failed else "succeeded", result))
                with suppress(ValueError):
                    result = codec.loads(result)
                if with_facts and not failed:
                    facts.learn(tool, result)


class Desk(Shop):
    seconds_to_read = 20

    def say(self, agent: str, request_id: str, text: str) -> None:
        body = {"text": text}
        note = Note(id=uuid4().hex, type="message", name="user", request_id=request_id, body=body)
        self.do(f"agent:{agent}", RecordNotes(f"agent:{agent}", [note]))


def report(name: str, service: Service) -> None:
    started = time.process_time()
    catch_up(service, "default", to_the_end=True)
    seconds = time.process_time() - started
    with service.read(operator("default")) as reader:
        found, size = (
            list_findings(reader, FindingFilter(limit=1000))["items"],
            reader.log.head().size,
        )
    kinds = dict(Counter(each["kind"] for each in found))
    print(f"{name}: {size:,} events, looked through in {seconds * 1000:.0f} ms of CPU: {kinds}")
    for each in found:
        print(f"  {each['message']} {[e['denied_for'] for e in each['evidence']['examples']]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    folder = parser.parse_args().recordings
    for name, agent in (("retail", "support-bot"), ("airline", "airline-bot"), ("telecom", "bot")):
        recording = folder / f"{name}.jsonl"
        with tempfile.TemporaryDirectory() as home, closing(Site(Path(home))) as site:
            if (example := EXAMPLES / f"{name}-policy.yaml").exists():
                site.apply(example.read_text(encoding="utf-8"))
            else:
                text = site.cli(
                    "policy", "init", "--from-history", recording, "--agent", agent
                ).stdout
                text = set_value(text, ("rollout", agent, "tier"), "medium_risk")
                for reviewer in ("user:mei", "user:omar"):
                    text = set_value(text, ("members", reviewer), ["reviewer"])
                site.apply(text)
            desk = Desk(site)
            for line in recording.read_bytes().splitlines():
                site.clock.skip(seconds=5)
                replay(desk, agent, codec.loads(line), with_facts=name == "retail")
            report(name, site.service)
    clock = history.TurnedBackClock(timedelta(days=history.DAYS))
    with (
        tempfile.TemporaryDirectory() as home,
        closing(Service(Settings(home=Path(home)), clock)) as service,
    ):
        history.write_history(demo := shop.Shop(service), clock, Random(4))
        list(story.story(demo))
        report("demo", service)


if __name__ == "__main__":
    main()
