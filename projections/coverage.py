"""What an erasure of an id takes and leaves, and what a legal hold on it protects."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from authz.ids import folded, person, request_joins
from authz.terms import BUILT_IN_TOOLS
from projections.entries import Entries, Entry

Rest = Literal["spellings", "related", "unnamed", "other_ids", "other_users"]
"""The kinds of entry that an erasure leaves unless it is told to include them.

- `spellings`: the id, or its requests or end users, in another spelling.
- `related`: what others did with an end user's business ids, such as a refund by staff.
- `unnamed`: notes and look-ups that name no customer, in a request that also serves someone else.
- `other_ids`: actions and notes in the same requests that are about something else.
- `other_users`: what names another end user. Only the erasure of a request or of a
  conversation can include it.
"""
REST: tuple[Rest, ...] = get_args(Rest)


class Ids(NamedTuple):
    business_ids: Collection[str] = ()
    request_ids: Collection[str] = ()
    users: Collection[str] = ()
    conversation_ids: Collection[str] = ()
    action_ids: Collection[str] = ()


class Coverage(NamedTuple):
    taken: set[Entry]
    left: dict[Rest, set[Entry]]


def coverage(entries: Entries, ids: Ids, include: Collection[Rest]) -> Coverage:
    """What an erasure takes, and for each kind that it leaves, what including it would add."""
    taken = _Rules(entries, ids, frozenset(include)).taken()
    left: dict[Rest, set[Entry]] = {}
    seen = set(taken)
    for kind in REST:
        left[kind] = _Rules(entries, ids, frozenset({*include, kind})).taken() - seen
        seen |= left[kind]
    requests = {entry.request_id for entry in taken if entry.request_id and entry.owner}
    neighbours = entries.in_requests(requests) - seen
    if ids.conversation_ids:  # What merely shares a request id with it is no part of it.
        neighbours.clear()
    left["other_users"] |= {each for each in neighbours if each.request_id in requests}
    return Coverage(taken, left)


def held(entries: Entries, ids: Collection[str]) -> set[int]:
    """The events that holds on these ids protect. Whatever may belong to an id is held."""
    every_meaning = Ids(ids, ids, ids, ids, ids)
    rules = _Rules(entries, every_meaning, frozenset(REST) - {"other_ids"}, every_note=True)
    return {seq for entry in rules.taken() for seq in entry.seqs}


@dataclass(frozen=True)
class _Rules:
    """First find the entries that name an id, then what goes with them in their requests.

    A conversation counts as one long request.
    """

    entries: Entries
    ids: Ids
    include: frozenset[Rest]
    every_note: bool = False
    """Also take the notes on other ids, in a request that has one end user at most."""
    folds: bool = False
    """Compare ids in their folded form, and not as they were sent."""

    def taken(self) -> set[Entry]:
        exact = self._found()
        return exact | replace(self, folds=True)._found() if "spellings" in self.include else exact

    def _found(self) -> set[Entry]:
        named = self._about(self.ids.business_ids) | self._of_users()
        named |= self.entries.of_actions(set(map(self._id, self.ids.action_ids)))
        reasons = self.entries.reasons(map(self._id, self.ids.business_ids))
        found = named | reasons | self._whole_requests() | self._whole_conversations()
        requests = self._by_request(self.entries.in_requests(_requests_of(named)))
        for request_id, leads in self._by_request(named).items():
            found.update(self._neighbours(leads, requests[request_id]))
        around = (entry for request in requests.values() for entry in request)
        for conversation in self._conversations(_conversations_of(around)):
            if leads := [entry for entry in conversation if entry in named]:
                found.update(self._neighbours(leads, conversation))
        return found

    def _about(self, business_ids: Collection[str]) -> set[Entry]:
        wanted = set(map(self._id, business_ids))
        found = self.entries.about(business_ids)
        return {each for each in found if not wanted.isdisjoint(map(self._id, each.all_ids))}

    def _of_users(self) -> set[Entry]:
        wanted = set(map(self._user, self.ids.users))
        own = {
            entry
            for entry in self.entries.of_users(self.ids.users)
            if self._user(entry.user or "") in wanted
            and not (entry.action and entry.action.tool in BUILT_IN_TOOLS)
        }
        theirs = {each for entry in own for each in entry.all_ids}
        if "related" in self.include:
            return own | self._about({*theirs, *self.ids.users})
        # User 7 need not be order 7. But if their own calls are about that id, it is their account.
        account = self._about({each for each in theirs if self._user(each) in wanted})
        # Even so, order 7 may be another end user's. What was done for another is only `related`.
        requests = self._by_request(self.entries.in_requests(_requests_of(account)))
        served = {key: set(map(self._user, _users_of(each))) for key, each in requests.items()}
        for entry in account:
            users = served.get(self._id(entry.request_id or ""))
            if entry.user is None and (not users or users & wanted):
                own.add(entry)
        return own

    def _whole_requests(self) -> set[Entry]:
        """The requests that were named, unless they serve several end users."""
        wanted, by_spelling = set(map(self._id, self.ids.request_ids)), defaultdict(list)
        for entry in self.entries.in_requests(self.ids.request_ids):
            if self._id(entry.request_id or "") in wanted:
                by_spelling[entry.request_id].append(entry)
        return self._unless_shared(by_spelling.values())

    def _whole_conversations(self) -> set[Entry]:
        """The conversations that were named, unless they serve several end users."""
        return self._unless_shared(self._conversations(self.ids.conversation_ids))

    def _unless_shared(self, groups: Iterable[list[Entry]]) -> set[Entry]:
        return {
            entry
            for group in groups
            if "other_users" in self.include or len(set(map(person, _users_of(group)))) < 2
            for entry in group
        }

    def _conversations(self, conversation_ids: Collection[str]) -> Iterable[list[Entry]]:
        """The entries of each, with those of its requests that can be in no other conversation."""
        wanted, found = set(map(self._id, conversation_ids)), defaultdict(list)
        named = self.entries.in_conversations(conversation_ids)
        for request in self._by_request(self.entries.in_requests(_requests_of(named))).values():
            own = [entry for entry in request if entry.conversation_id]
            names, owners = _conversations_of(own), {entry.owner for entry in own}
            is_alone = len(names) == 1 and len(_users_of(request)) < 2
            for entry in request:
                joins = is_alone and entry.owner in owners
                name = entry.conversation_id or (own[0].conversation_id if joins else None)
                if name and self._id(name) in wanted:
                    found[self._id(name)].append(entry)
        return found.values()

    def _neighbours(self, leads: list[Entry], request: list[Entry]) -> Iterator[Entry]:
        """The entries of a request to erase along with `leads`, its entries that name the id."""
        joined, several = self._joined_users(leads, request)
        wanted = set(map(self._user, self.ids.users))
        own = [entry for entry in leads if entry.user and self._user(entry.user) in wanted]
        # Only ids in the end user's own calls count as theirs: a nightly job names many people's.
        own_ids = {self._id(each) for entry in own for each in entry.all_ids}
        other_business = {entry for entry in request if entry.all_ids}.difference(leads)
        # Staff who serve this end user may serve others in the same request.
        is_shared = bool(wanted and not own and other_business)
        # Another agent may have the same request id only by accident.
        agents = {entry.owner for entry in leads}
        for entry in request:
            if entry.user is not None and entry.user not in joined:
                continue
            if action := entry.action:
                # A look-up is a read with no business id, such as finding a customer by email.
                belongs = action.business_id is None and action.decision.risk in ("read", None)
            else:
                belongs = own_ids.issuperset(map(self._id, entry.all_ids))
                belongs |= self.every_note and not several
            if not belongs:
                is_taken = "other_ids" in self.include
            elif is_shared or (entry.user is None and (several or entry.owner not in agents)):
                is_taken = "unnamed" in self.include
            else:
                is_taken = True
            if is_taken:
                yield entry

    def _joined_users(self, leads: list[Entry], request: list[Entry]) -> tuple[set[str], bool]:
        """The end users whose entries go with `leads`, and whether the request has several."""
        lead_users = {entry.user for entry in leads}
        if self.ids.users and "related" not in self.include:
            # Another's call may name this customer. That does not make the rest of it theirs.
            lead_users = set(self.ids.users)
        users = _users_of(request) | set(filter(None, lead_users))
        several = len(set(map(self._user, users))) > 1
        spelt = {self._user(user) for user in lead_users if user}
        joined = {
            user
            for user in users
            if self._user(user) in spelt
            or (None in lead_users and request_joins(None, user, several_users=several))
        }
        return joined, several

    def _by_request(self, entries: Iterable[Entry]) -> dict[str, list[Entry]]:
        requests = defaultdict(list)
        for entry in entries:
            requests[self._id(entry.request_id or "")].append(entry)
        return requests

    def _id(self, any_id: str) -> str:
        return folded(any_id) if self.folds else any_id

    def _user(self, name: str) -> str:
        return person(name) if self.folds else name


def _requests_of(entries: Iterable[Entry]) -> set[str]:
    return {entry.request_id for entry in entries if entry.request_id}


def _conversations_of(entries: Iterable[Entry]) -> set[str]:
    return {entry.conversation_id for entry in entries if entry.conversation_id}


def _users_of(entries: Iterable[Entry]) -> set[str]:
    return {entry.user for entry in entries if entry.user}
