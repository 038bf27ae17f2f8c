"""The settings of checkpoints and retention."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

from approvals.guards import MEMORY
from authz.policy_file import Duration
from foureyes.settings import Environment


def _outlasts_the_guards(age: timedelta) -> timedelta:
    if age < MEMORY:
        raise ValueError("it must be at least 24h, because the duplicate guard looks back that far")
    return age


class EvidenceSettings(Environment):
    checkpoint_interval: Duration = "60s"  # type: ignore[assignment]
    retention: Annotated[Duration, AfterValidator(_outlasts_the_guards)] | None = None
