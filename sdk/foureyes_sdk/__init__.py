"""Put an AI agent's tools behind a foureyes server."""

from foureyes_sdk.action import Action
from foureyes_sdk.client import Client
from foureyes_sdk.errors import (
    ActionError,
    ApiError,
    Cancelled,
    Denied,
    Expired,
    Failed,
    FourEyesError,
    Held,
    InvalidCall,
    NoEffect,
    Pending,
    Rejected,
    ResultLost,
    Running,
    Suggested,
    Unavailable,
    Undelivered,
    Unknown,
    UsageError,
)
from foureyes_sdk.request import Request, current_action
from foureyes_sdk.tools import ToolOptions

__all__ = [
    "Action",
    "ActionError",
    "ApiError",
    "Cancelled",
    "Client",
    "Denied",
    "Expired",
    "Failed",
    "FourEyesError",
    "Held",
    "InvalidCall",
    "NoEffect",
    "Pending",
    "Rejected",
    "Request",
    "ResultLost",
    "Running",
    "Suggested",
    "ToolOptions",
    "Unavailable",
    "Undelivered",
    "Unknown",
    "UsageError",
    "current_action",
]
