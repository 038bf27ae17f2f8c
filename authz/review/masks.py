"""Masks that hide nothing, and masked values that would be kept for good as ids, labels or sums."""

from collections.abc import Iterator

from authz.cel_syntax import paths_read
from authz.errors import suggestion
from authz.expressions import expression
from authz.masks import ANY_FIELD, MaskPath, is_credential, is_within, mask_path
from authz.policy import Policy
from authz.policy_file import Tool
from authz.review.remarks import LIKELY_TYPO, Remark, warning
from authz.review.value_types import Described
from authz.yaml_document import Path


def mask_remarks(policy: Policy) -> Iterator[Remark]:
    for name, tool in policy.file.tools.items():
        for key, texts in (("mask", tool.mask), ("unmasked", tool.unmasked)):
            for index, text in enumerate(texts):
                yield from _unknown_fields(("tools", name, key, index), mask_path(text), tool)
        masked = [mask_path(text) for text in policy.masks.get(name, ())]
        for index, path in enumerate(map(mask_path, tool.unmasked)):
            if not is_credential(path[-1]) or any(is_within(path, each) for each in masked):
                yield warning(
                    ("tools", name, "unmasked", index),
                    "this changes nothing. It is only for a field that is named like a credential "
                    "and is under no `mask`.",
                )
        yield from _kept_for_good(policy, name, masked)
    yield from _blind_revealers(policy)


def _unknown_fields(where: Path, path: MaskPath, tool: Tool) -> Iterator[Remark]:
    value = Described(tool.arguments_schema)
    for depth, name in enumerate(path[1:] if path[0] == "args" else (), 2):
        if (value.types or set()) - {"null"} == {"array"}:
            value = value.item()
        known = value.field_names
        if name != ANY_FIELD and known and name not in known:
            is_typo = bool(suggestion(name, known, LIKELY_TYPO))
            message = f"the schema has no {'.'.join(path[:depth])}.{suggestion(name, known)}"
            yield Remark(where, message, is_typo or value.has_no_other_fields)
            return
        value = value.field(name)


def _kept_for_good(policy: Policy, name: str, masked: list[MaskPath]) -> Iterator[Remark]:
    tool, at, limits = policy.tools[name], ("tools", name), enumerate(policy.file.limits)
    sources: list[tuple[Path, str | None]] = [
        ((*at, "business_id"), tool.business_id),
        *(((*at, "related_ids", index), source) for index, source in enumerate(tool.related_ids)),
        *(((*at, "labels", label), source) for label, source in tool.labels.items()),
        *((("limits", index, "sum"), each.sum) for index, each in limits if name in each.tools),
    ]
    unmasked = set(map(mask_path, tool.unmasked))
    for where, source in sources:
        for path in paths_read(expression(source, True).program.tree) if source else ():
            is_masked, text = any(is_within(path, each) for each in masked), ".".join(path)
            if is_masked or (is_credential(path[-1]) and path not in unmasked):
                yield Remark(
                    where,
                    f"{text} is masked, but ids, labels and sums are permanent and never masked. "
                    "Take this from another field.",
                    # Something that is worked out from it, such as a country, may be meant.
                    is_mistake=is_masked and source in (text, f"string({text})"),
                )


def _blind_revealers(policy: Policy) -> Iterator[Remark]:
    for member in policy.file.members:
        names = policy.permissions.roles(member)
        roles = [policy.file.roles[name] for name in names]
        if not any("reveal" in role.grants for role in roles):
            continue
        if member.startswith("agent:"):
            yield warning(
                ("members", member), "an agent never gets the reveal grant. Only people do."
            )
        elif member.startswith("user:") and not any(
            r.approve or "audit" in r.grants for r in roles
        ):
            yield warning(
                ("members", member),
                "may reveal, but sees no action. Add a role that may approve or audit.",
            )
