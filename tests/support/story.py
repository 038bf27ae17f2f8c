"""Writing, exporting and damaging a log, with no server."""

import io
import json
import subprocess

from sqlalchemy import text

from approvals import commands
from foureyes.service.actions.lifecycle import Act
from foureyes.service.audit.checkpoints import make_checkpoint
from foureyes.service.audit.exports import ExportRequest, export_chunks, record_export
from foureyes.service.audit.signing_keys import keyring
from foureyes.service.audit.verification import verify_database
from foureyes.service.oversight.changes import Decide
from foureyes.service.privacy.erasure import ErasureInput, erase_now
from foureyes.verifier.bundle import verify_bundle
from tests.support.driver import Driver


class Story(Driver):
    def tell(self):
        self.site.apply()
        self.note("r1", "intent", "Refund A1, and write to ann@example.com")
        self.read = self.run("get_order", {"order_id": "A1"}, "r1", result={"total": 800})
        self.refund = self.propose("refund_order", {"order_id": "A1", "amount": 800}, "r1")
        self.vote("user:mei", self.refund, comment="Checked with Ann")
        self.vote("user:omar", self.refund)
        self.report(self.claim(self.refund), result={"refund_id": "R9"})
        self.other = self.run("get_order", {"order_id": "B2"}, "r2", result="bob@example.com")
        self.waiting = self.propose("close_account", {"account": "7"}, "r3")
        return self

    def note(self, request_id, kind, body, **fields):
        self.record_note(kind, body, request_id=request_id, **fields)

    def propose(self, tool, arguments, request_id="r", agent="agent:bot", **fields):
        proposal = self.proposal(tool, arguments, agent, request_id=request_id, **fields)
        return self.do(agent, proposal)[0]

    def run(self, tool, arguments, request_id="r", result=None, **fields):
        return self.report(self.propose(tool, arguments, request_id, claim=True, **fields), result)

    def vote(self, voter, action, decision="approve", **fields):
        vote = commands.Vote(self.caller(voter), decision, action["revision"], **fields)
        return self.do(voter, Decide(action["id"], vote))

    def claim(self, action):
        return self.do("agent:bot", Act(action["id"], commands.Claim(action["arguments"], "c")))

    def report(self, action, result=None, outcome="succeeded"):
        report = commands.Report(action["claim_id"], outcome, result)
        return self.do(action["proposed_by"], Act(action["id"], report))

    def seq(self, action, kind):
        return self.events(action_id=action["id"], type=f"action.{kind}")[0]["seq"]

    def erase(self, reason="Ticket 12", **target):
        return erase_now(self.service, self.operator, ErasureInput(reason=reason, **target))

    @property
    def key(self):
        return keyring(self.service, self.site.tenant)[0]

    def checkpoint(self):
        return make_checkpoint(self.service, self.operator)["note"]

    def export(self, **fields):
        wanted = ExportRequest(**fields)
        seq = record_export(self.service, self.operator, wanted)
        return b"".join(export_chunks(self.service, self.site.operator, wanted, seq))

    def verify(self, **options):
        return verify_database(self.service, self.operator, **options)

    def verify_bundle(self, bundle, kept=None):
        """`bundle` is its bytes, or its lines as `parsed` gives them."""
        if isinstance(bundle, list):
            bundle = "".join(json.dumps(line) + "\n" for line in bundle).encode()
        return verify_bundle(io.BytesIO(bundle), [self.key.verifier], kept)

    def sql(self, *statements):
        """Change the tenant's rows as the database's owner could. `MINE` stands for its rows."""
        database = self.service.database
        with database.transaction() as connection:
            if database.is_sqlite:
                listed = text("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'")
                triggers = dict(connection.execute(listed).all())
                for name in triggers:
                    connection.exec_driver_sql(f"DROP TRIGGER {name}")
            else:
                triggers = {}
                connection.execute(text("SET LOCAL session_replication_role = replica"))
            for statement in statements:
                mine = statement.replace("MINE", f"tenant = '{self.site.tenant}'")
                assert connection.exec_driver_sql(mine).rowcount, statement
            for definition in triggers.values():
                connection.exec_driver_sql(definition)

    def files_with(self, needle):
        files = (path for path in self.site.home.rglob("*") if path.is_file())
        # In another process: closing the database's file here would drop this one's locks on it.
        grep = subprocess.run(["grep", "-lF", needle, *files], capture_output=True, text=True)
        return grep.stdout.split()


def parsed(bundle):
    return [json.loads(line) for line in bundle.splitlines()]


def problem(report):
    """The first problem, as (seq, message)."""
    assert not report["ok"] and not report["proved"], report
    return report["problems"][0]["seq"], report["problems"][0]["message"]
