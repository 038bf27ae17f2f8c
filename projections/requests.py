"""What is kept about a request, apart for each end user that it serves.

Nearly every request has one end user, so the first one's part is stored in the request's own row.
"""

import msgspec

from approvals.evolve import Subject
from approvals.tallies import RequestTally, request_scope
from authz.ids import folded, person, request_joins
from projections.summaries import Kind
from projections.workspace import Workspace

SEVERAL_USERS = "several_users"
"""The kind of link that marks a request with more than one end user."""


class Part(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """The events of a request that name one end user, or those that name none."""

    ids: tuple[str, ...] = ()
    intents: tuple[int, ...] = ()
    guards: dict[str, RequestTally] = {}
    """By agent."""
    labels: tuple[str, ...] = ()
    """The `pair` of each label that its actions have."""
    unlabelled: tuple[int, ...] = ()
    """Its notes and its reads' events, under a policy with labels. See `label_links`."""


class Request(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    first_user: str | None = None
    several_users: bool = False
    first: Part | None = None
    unnamed: Part | None = None
    first_hour: int = 0
    needed_person: dict[str, bool] = {}
    """For each agent and tool in the request, whether any of its calls needed a person."""
    by_labels: dict[str, dict[str, bool]] = {}
    """As `needed_person`, by the text of its actions' labels."""

    @property
    def is_blank(self) -> bool:
        """If so, it has no call yet, and is part of no conversation."""
        return self.first is None and self.unnamed is None

    @property
    def only_user(self) -> str | None:
        return None if self.several_users else self.first_user


REQUESTS = Kind("request", Request)
"""By the folded request id."""
PARTS = Kind("part", Part)
"""By `request_scope`, for each end user of a request but the first."""


class RequestView:
    """The parts of a request that concern one end user: their own, and any that join it."""

    def __init__(self, workspace: Workspace, subject: Subject) -> None:
        self._workspace, self._user = workspace, subject.on_behalf_of
        self._key = folded(subject.request_id or "")
        self.request = request = workspace.get(REQUESTS, self._key)
        self._own_key = _key_of_later_user(request, subject)
        if self._own_key:
            self.own = workspace.get(PARTS, self._own_key)
        else:
            self.own = (request.first if self._user else request.unnamed) or Part()

    def others(self) -> dict[str | None, Part]:
        """By end user, the other parts that count with `own`, as `request_joins` decides."""
        request = self.request
        user, part = (None, request.unnamed) if self._user else (request.first_user, request.first)
        joined = part and request_joins(self._user, user, several_users=request.several_users)
        return {user: part} if part and joined else {}

    def save(self, seq: int, *, changed: bool) -> None:
        """Record that this end user took part in the request, at `seq`, and store any change."""
        request, workspace = self.request, self._workspace
        if self._own_key:
            if changed:
                workspace.put(PARTS, self._own_key, self.own)
            if not request.several_users:
                request.several_users = changed = True
                workspace.links.add((workspace.tenant, SEVERAL_USERS, self._key, seq))
        elif self._user:
            changed |= request.first_user is None
            request.first_user, request.first = request.first_user or self._user, self.own
        elif changed:
            request.unnamed = self.own
        if changed:
            workspace.put(REQUESTS, self._key, request)


def want_request(workspace: Workspace, subject: Subject) -> bool:
    """Ask for what a `RequestView` reads. If this gives False, load and ask again."""
    request = workspace.want(REQUESTS, folded(subject.request_id or ""))
    if request and (key := _key_of_later_user(request, subject)):
        return workspace.want(PARTS, key) is not None
    return request is not None


def _key_of_later_user(request: Request, subject: Subject) -> str | None:
    user, first = subject.on_behalf_of, request.first_user
    if user is None or first is None or person(user) == person(first):
        return None
    return request_scope(subject.request_id or "", user)
