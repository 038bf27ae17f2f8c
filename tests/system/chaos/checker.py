"""Holding the clients' history against the promises. It trusts no status that a server gave."""

from collections import Counter, defaultdict

from tests.system.chaos.clients import CREDIT_LIMIT, LARGE_REFUND


def violations(history, events, published, verified):
    """What broke each promise; empty if all held.

    `events` is the ledger, as an auditor read it at the end. `published` has the seq and type of
    each event that a consumer read from Kafka, or is None in a run without it.
    """
    recorded = {(event["request_id"], event["type"], event["actor"]) for event in events}
    paid = Counter(payment.job for payment in history.payments)
    claimed = Counter(e["request_id"] for e in events if e["type"] == "action.claimed")
    credited = defaultdict(dict)
    for payment in history.payments:
        if payment.tool == "credit":
            credited[payment.customer][payment.job] = payment.amount
    in_ledger = {(event["seq"], event["type"]) for event in events}
    found = {
        "acknowledged but lost": sorted(history.acknowledged - recorded),
        "granted twice": sorted(job for job, times in (paid | claimed).items() if times > 1),
        "granted without approval": [
            payment.job
            for payment in history.payments
            if len(payment.approvers) < _quorum(payment) or payment.job in history.rejected
        ],
        "limit exceeded": [
            customer for customer, jobs in credited.items() if sum(jobs.values()) > CREDIT_LIMIT
        ],
        "not on Kafka": [] if published is None else sorted(in_ledger - published),
        "only on Kafka": [] if published is None else sorted(published - in_ledger),
        "verify failed": [verified.stdout + verified.stderr] if verified.returncode else [],
        "answered 500": [history.statuses[500]] if history.statuses[500] else [],
    }
    return {promise: cases for promise, cases in found.items() if cases}


def _quorum(payment):
    return 0 if payment.tool == "credit" else 1 + (payment.amount > LARGE_REFUND)
