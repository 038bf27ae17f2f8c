"""From a policy's text to a `Policy`, or to every mistake in it."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from authz.definitions import Definitions
from authz.policy import Policy
from authz.policy_file import PolicyFile
from authz.review.masks import mask_remarks
from authz.review.people import deny_mistakes, people_remarks
from authz.review.reach import reach_mistakes, reach_warnings
from authz.review.remarks import Remark
from authz.review.schemas import schema_mistakes
from authz.review.signed_grants import signed_grant_remarks
from authz.review.tools import missing_business_ids, tool_remarks
from authz.yaml_document import BadDocument, Document, Finding, Path

MAX_INHERITANCE_DEPTH = 9


@lru_cache(maxsize=32)
def read_policy(text: str) -> Policy:
    """Reads a policy that someone offers. Raises `BadDocument` with each mistake and its line."""
    document = Document(text)
    mistakes = list(_mistakes_in_data(document.data))
    try:
        policy = _validated(document, text)
    except BadDocument as malformed:
        raise BadDocument([*malformed.findings, *_findings(document, mistakes)]) from None
    mistakes += [remark for remark in tool_remarks(policy) if remark.is_mistake]
    mistakes += [remark for remark in mask_remarks(policy) if remark.is_mistake]
    mistakes += [remark for remark in signed_grant_remarks(policy) if remark.is_mistake]
    mistakes += reach_mistakes(policy)
    if mistakes:
        raise BadDocument(_findings(document, mistakes))
    return policy


@lru_cache(maxsize=32)
def stored_policy(text: str) -> Policy:
    """Reads a policy that was accepted once. Mistakes that we find today do not refuse it."""
    return _validated(Document(text), text)


def policy_warnings(policy: Policy) -> list[Finding]:
    """What may not be meant, gravest first. A stored policy's mistakes are among them."""
    document = Document(policy.text)
    remarks = [
        *_mistakes_in_data(document.data),
        *tool_remarks(policy),
        *mask_remarks(policy),
        *signed_grant_remarks(policy),
        *people_remarks(policy),
        *reach_mistakes(policy),
        *reach_warnings(policy),
        *missing_business_ids(policy),
    ]
    return _findings(document, sorted(remarks, key=lambda remark: not remark.is_mistake))


def _findings(document: Document, remarks: Iterable[Remark]) -> list[Finding]:
    return list(dict.fromkeys(document.finding(each.path, each.message) for each in remarks))


def _validated(document: Document, text: str) -> Policy:
    if document.data is None:
        raise BadDocument([Finding(1, "the file is empty. Start with `foureyes policy init`.")])
    tools, roles = _mapping(document.data, "tools"), _mapping(document.data, "roles")
    mistakes = [*_inheritance_mistakes(roles), *_repeated_names(document.data, ("limits",))]
    for name, tool in tools.items():
        mistakes += _repeated_names(tool, ("tools", name, "rules"))
    constants, named = (_mapping(document.data, key) for key in ("constants", "expressions"))
    for name in constants.keys() & named.keys():
        mistakes.append((("expressions", name), "is a constant too. Rename one."))
    zone = document.data.get("timezone") if isinstance(document.data, dict) else None
    definitions = Definitions(constants, named, zone)
    document.findings += [document.finding(path, message) for path, message in mistakes]
    return Policy(
        text,
        document.validate(PolicyFile, {"tools": tools, "roles": roles, "definitions": definitions}),
    )


def _mistakes_in_data(data: Any) -> Iterator[Remark]:
    """The mistakes that can be found even in a file that is not well formed."""
    tools = _mapping(data, "tools")
    for name, tool in tools.items():
        yield from schema_mistakes(_mapping(tool, "schema"), ("tools", name, "schema"))
    for name, role in _mapping(data, "roles").items():
        for index, pattern in enumerate(_list(role, "deny")):
            if isinstance(pattern, str):
                yield from deny_mistakes(("roles", name, "deny", index), pattern, tools)


def _mapping(data: Any, key: str) -> dict[str, Any]:
    return data[key] if isinstance(data, dict) and isinstance(data.get(key), dict) else {}


def _list(data: Any, key: str | int) -> list[Any]:
    return data[key] if isinstance(data, dict) and isinstance(data.get(key), list) else []


def _repeated_names(parent: Any, path: Path) -> Iterator[tuple[Path, str]]:
    seen = set()
    for index, item in enumerate(_list(parent, path[-1])):
        if isinstance(item, dict) and isinstance(name := item.get("name"), str):
            if name in seen:
                yield (*path, index, "name"), f"{name!r} is used twice. Rename one."
            seen.add(name)


def _inheritance_mistakes(roles: dict[str, Any]) -> Iterator[tuple[Path, str]]:
    parents = {
        name: [parent for parent in _list(role, "inherits") if isinstance(parent, str)]
        for name, role in roles.items()
    }
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(parents).static_order():
            depths[name] = max((depths[parent] + 1 for parent in parents.get(name, ())), default=0)
            if depths[name] == MAX_INHERITANCE_DEPTH + 1:
                message = f"more than {MAX_INHERITANCE_DEPTH} roles deep. Flatten the roles."
                yield ("roles", name, "inherits"), message
    except CycleError as error:
        circle = error.args[1][::-1]
        yield ("roles", circle[0], "inherits"), f"a circle: {' -> '.join(circle)}. Break it."
