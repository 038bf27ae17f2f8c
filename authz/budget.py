"""The work that one decision may take, so that no call keeps the server from the others.

Work is counted in steps before it is done: `cel_cost` prices expressions, and `schemas` a schema.
"""

from collections.abc import Iterable, Iterator, Sequence

from authz.policy_file import Check
from authz.reasons import Reason

MAX_DECISION_STEPS = 250_000
MAX_ID_STEPS = 1_000_000
"""Ids have a larger budget of their own, because no person can make up for one that is lost."""
SPARE_STEPS = 15_000
MAX_NAMED = 10


class Budget:
    """Chooses which checks of one decision are made, and remembers those that are skipped."""

    def __init__(self) -> None:
        self._left = MAX_DECISION_STEPS
        self._skipped_parts: list[str] = []
        self._skipped_checks: list[Check] = []

    def allows(self, part: str, steps: int) -> bool:
        """Whether there is room for a part of the tool, such as its schema."""
        if steps > self._left:
            self.skip(part)
            return False
        self._left -= steps
        return True

    def skip(self, part: str) -> None:
        self._skipped_parts.append(part)

    def skip_checks(self, checks: Iterable[Check]) -> None:
        self._skipped_checks += checks

    def choose(self, checks: Sequence[Check], steps: Sequence[int]) -> Sequence[int]:
        """The indexes of all the checks, if they fit. Else of the cheapest, which share a spare.

        The call then needs a person anyway, so little more is spent on it. The spare is always
        there, so that padding one argument cannot switch off a simple rule about another.
        """
        if (total := sum(steps)) <= max(self._left, SPARE_STEPS):
            self._left -= total
            return range(len(checks))
        chosen, spare = [], SPARE_STEPS
        for index in sorted(range(len(checks)), key=steps.__getitem__):
            spare -= steps[index]
            if spare >= 0:
                chosen.append(index)
            else:
                self._skipped_checks.append(checks[index])
        return sorted(chosen)

    def reasons(self) -> Iterator[Reason]:
        """A review that names what was skipped, and needs the votes of every skipped review."""
        if not (self._skipped_parts or self._skipped_checks):
            return
        denials_first = sorted(self._skipped_checks, key=lambda check: check.then != "deny")
        names = [*self._skipped_parts, *(check.name for check in denials_first)]
        named = ", ".join(names[:MAX_NAMED])
        if len(names) > MAX_NAMED:
            named += f" (+{len(names) - MAX_NAMED:,})"
        quorums: dict[str | None, int] = {None: 1}
        for check in self._skipped_checks:
            quorums[check.approvers] = max(check.quorum, quorums.get(check.approvers, 1))
        message = f"The call is too large to check in full. Not checked: {named}"
        yield Reason("budget", "review", message, quorum=quorums.pop(None))
        for role, quorum in quorums.items():
            message = f"A review by {role} was not checked, so it counts as needed."
            yield Reason("budget", "review", message, role, role, quorum)
