"""Following who may stand in for whom, from the events that start and end it."""

from collections import Counter
from datetime import datetime

import msgspec

from foureyes.verifier.report import Fault, counted
from ledger.envelope import Envelope

MAX_NAMED = 50


class _Lent(msgspec.Struct):
    id: str
    to: str
    until: datetime
    since: datetime | None = None
    groups: tuple[str, ...] = ()


class StandIns:
    def __init__(self) -> None:
        self._lent: dict[tuple[str, str], list[_Lent]] = {}
        """By lender and stand-in."""
        self._decisions: Counter[tuple[str, str]] = Counter()

    def follow(self, envelope: Envelope) -> None:
        if envelope.type == "delegation.started":
            lent = msgspec.convert(envelope.data, _Lent)
            if not (envelope.actor.startswith("user:") and lent.to.startswith("user:")):
                raise Fault(envelope.seq, "Only a person can lend a right, and only to a person.")
            earlier = self._lent.get((envelope.actor, lent.to), ())
            kept = (each for each in earlier if each.until > envelope.time)
            self._lent[envelope.actor, lent.to] = [*kept, lent]
        elif envelope.type == "delegation.ended":
            pair, ended = (envelope.data["lender"], envelope.data["to"]), envelope.data["id"]
            self._lent[pair] = [each for each in self._lent.get(pair, ()) if each.id != ended]
        elif envelope.action_id and (lender := envelope.data.get("lender")):
            self._check(envelope, lender)

    def findings(self) -> list[str]:
        """Both names, for each stand-in who decided anything."""
        named = [
            f"{stand_in} stood in for {lender} in {counted(count, 'decision')}, "
            "each while that right was lent."
            for (lender, stand_in), count in self._decisions.most_common(MAX_NAMED)
        ]
        if (rest := len(self._decisions) - len(named)) > 0:
            named.append(f"So did {rest:,} more.")
        return named

    def _check(self, envelope: Envelope, lender: str) -> None:
        time, groups = envelope.time, set(envelope.data.get("groups", ()))
        if not any(
            (each.since or time) <= time < each.until and groups.issubset(each.groups)
            for each in self._lent.get((lender, envelope.actor), ())
        ):
            raise Fault(
                envelope.seq,
                f"Action {envelope.action_id} was decided by {envelope.actor} for {lender}, "
                "who had not lent them that right at the time.",
            )
        self._decisions[lender, envelope.actor] += 1
