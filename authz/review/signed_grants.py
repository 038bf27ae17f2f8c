"""A tool's `grant` that binds less than it seems to, or shows more."""

from collections.abc import Iterator

from authz.errors import suggestion
from authz.masks import is_credential, mask_path
from authz.policy import Policy
from authz.review.remarks import LIKELY_TYPO, Remark, warning
from authz.review.value_types import Described


def signed_grant_remarks(policy: Policy) -> Iterator[Remark]:
    for name, tool in policy.file.tools.items():
        if tool.grant is None:
            continue
        at, binds = ("tools", name, "grant", "binds"), tool.grant.binds
        schema = Described(tool.arguments_schema)
        known = schema.field_names
        masked = {mask_path(text)[:2] for text in policy.masks.get(name, ())}
        for index, field in enumerate(binds):
            if known and field not in known:
                is_typo = bool(suggestion(field, known, LIKELY_TYPO))
                message = f"the schema has no {field!r}.{suggestion(field, known)}"
                yield Remark((*at, index), message, is_typo or schema.has_no_other_fields)
            elif ("args", field) in masked or is_credential(field):
                yield warning(
                    (*at, index),
                    "this is masked, but whoever holds the grant can read it. "
                    "See that the receiver does not log grants.",
                )
        for field in tool.editable:
            if field not in binds:
                yield warning(
                    at,
                    f"a reviewer may edit {field!r}, but the receiver cannot hold the agent to "
                    "that edit. Add it to `binds`.",
                )
