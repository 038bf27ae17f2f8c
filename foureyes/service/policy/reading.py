"""Reading a policy's text, which takes no database."""

from authz.policy import Policy
from authz.policy_reader import policy_warnings, read_policy, stored_policy
from authz.yaml_document import MAX_CHARACTERS, BadDocument

__all__ = [
    "MAX_CHARACTERS",
    "BadDocument",
    "Policy",
    "policy_warnings",
    "read_policy",
    "stored_policy",
]
