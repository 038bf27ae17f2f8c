"""The values that adapters pass to the service and get back, and the pure functions on them."""

from approvals import commands
from approvals.action import Action, Status
from authz import terms as policy_terms
from authz.autonomy import tier_effect
from authz.ids import nfkc
from authz.labels import describe as describe_where
from authz.labels import where_of
from authz.policy_file import parse_duration
from authz.scope import Scope
from authz.terms import ID_PATTERN, bare_name, is_id
from authz.tokens import Caller, check_principal, check_tenant
from authz.values import same
from authz.yaml_document import Document
from ledger import codec
from ledger.envelope import decode_envelope, from_micros, to_micros
from projections.events import EVENT_TYPES
from projections.filters import (
    MAX_PAGE,
    ActionFilter,
    EventFilter,
    Id,
    Paging,
    QueueFilter,
    audit_filters,
    filters_of_kind,
)

__all__ = [
    "EVENT_TYPES",
    "ID_PATTERN",
    "MAX_PAGE",
    "Action",
    "ActionFilter",
    "Caller",
    "Document",
    "EventFilter",
    "Id",
    "Paging",
    "QueueFilter",
    "Scope",
    "Status",
    "audit_filters",
    "bare_name",
    "check_principal",
    "check_tenant",
    "codec",
    "commands",
    "decode_envelope",
    "describe_where",
    "filters_of_kind",
    "from_micros",
    "is_id",
    "nfkc",
    "parse_duration",
    "policy_terms",
    "same",
    "tier_effect",
    "to_micros",
    "where_of",
]
