"""Signs, which are single events that may be part of a finding, and how they add up to one."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

from authz.labels import Labels
from authz.policy import Policy
from foureyes.engine.reader import Reader
from projections.events import FindingKind
from projections.findings import FINDINGS, SUBJECTS, key_of


class Stretch(NamedTuple):
    """The events with `start <= seq < end`, all recorded under one policy."""

    start: int
    end: int
    policy: Policy


class Subject(NamedTuple):
    """What a finding would be about. The fields are those of `FindingRaised`, but for `whose`."""

    kind: FindingKind
    whose: str = ""
    """The end user, id, request or action. Only its digest is recorded."""
    agent: str | None = None
    tool: str | None = None
    reviewer: str | None = None
    rule: str | None = None
    path: str | None = None
    threshold: str | None = None

    @property
    def digest(self) -> str:
        return sha256("\n".join(part or "" for part in self).encode()).hexdigest()[:32]


class Sign(NamedTuple):
    seq: int
    time: datetime
    action_id: str
    labels: Labels
    subjects: list[Subject]
    """It is counted under the first of these that makes a finding."""


class Found(NamedTuple):
    subject: Subject
    signs: list[Sign]
    is_enough: bool
    """False if the signs only add to a finding that is open."""


def add_up(
    reader: Reader, stretch: Stretch, signs: Iterable[Sign], enough: int, within: timedelta
) -> Iterator[Found]:
    """`enough` signs `within` a time make a finding. Earlier ones only add to the count."""
    workspace, ordered = reader.workspace, sorted(signs, key=lambda sign: sign.seq)
    digests = {subject: subject.digest for sign in ordered for subject in sign.subjects}
    for digest in digests.values():
        workspace.want(SUBJECTS, digest)
    recent: defaultdict[Subject, deque[Sign]] = defaultdict(deque)
    found: dict[Subject, Found] = {}
    for sign in ordered:
        for subject in sign.subjects:
            last, counted = workspace.get(SUBJECTS, digests[subject]), recent[subject]
            if sign.seq <= last.through:
                break
            counted.append(sign)
            if sign.seq < stretch.start:
                continue
            while sign.time - counted[0].time > within:
                counted.popleft()
            if subject in found:
                found[subject].signs.append(sign)
            elif last.finding_id and is_open(reader, last.finding_id):
                found[subject] = Found(subject, [sign], False)
            elif len(counted) >= enough:
                found[subject] = Found(subject, list(counted), True)
            else:
                continue
            break
    yield from found.values()


def is_open(reader: Reader, finding_id: str) -> bool:
    return reader.workspace.get(FINDINGS, key_of(finding_id)).status == "open"
