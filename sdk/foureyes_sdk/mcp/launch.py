"""From parsed options to a running gateway."""

import argparse
import asyncio
import os
import socket
import string
import sys
from contextlib import ExitStack
from typing import Any

import jwt
import platformdirs

from foureyes_sdk.client import Client
from foureyes_sdk.errors import UsageError
from foureyes_sdk.mcp import serving, upstream
from foureyes_sdk.mcp.gateway import Gateway, Settings
from foureyes_sdk.mcp.journal import Journal

MIN_TOKEN_CHARS = 16


async def launch(options: argparse.Namespace) -> None:
    # Hosts give up after as little as three seconds, and should hear why before they do.
    gate = Client(retry_for=1)
    tools = upstream.Upstream(_connect(options))
    settings = Settings(
        scope=[os.environ.get("FOUREYES_URL"), _agent(), options.url, options.command],
        hold_seconds=options.hold,
        request_id=options.request_id,
        conversation_id=options.conversation_id,
        on_behalf_of=options.on_behalf_of,
        no_effect=options.no_effect,
        model=options.model,
        prompt_version=options.prompt_version,
    )
    with ExitStack() as stack:
        token = _http_token() if options.port is not None else None
        listener = stack.enter_context(_listen(options.host, options.port)) if token else None
        state = options.state or platformdirs.user_state_path("foureyes") / "mcp.sqlite"
        gateway = Gateway(gate, tools, Journal(state), settings)
        try:
            server = gateway.server((await tools.ready()).instructions)
        except upstream.UpstreamDown as error:
            await tools.close()
            raise UsageError(f"{error} Check the upstream's command, or URL and headers.") from None
        try:
            if listener is None or token is None:
                await serving.serve_stdio(server)
            else:
                host = f"[{options.host}]" if ":" in options.host else options.host
                url = f"http://{host}:{listener.getsockname()[1]}/mcp"
                print(f"foureyes-mcp is listening on {url}", file=sys.stderr, flush=True)
                await serving.serve_http(server, listener, token)
        finally:
            await gateway.drain()
            await tools.close()
            await asyncio.to_thread(gate.flush)


def _connect(options: argparse.Namespace) -> upstream.Connect:
    if options.url is None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("FOUREYES_")}
        return upstream.over_stdio(options.command, environment)
    headers = {}
    for header in options.header:
        name, colon, value = header.partition(":")
        if not colon:
            raise UsageError("Write each --header as 'Name: value'.")
        try:
            value = string.Template(value).substitute(os.environ).strip()
        except (KeyError, ValueError) as error:
            raise UsageError(
                f"--header {name} names a variable that is not set ({error}). "
                "Set it, or write $$ for a dollar sign."
            ) from None
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"--header {name} may hold only printable ASCII. Check its value.")
        headers[name.strip()] = value
    return upstream.over_http(options.url, headers)


def _agent() -> Any:
    """Who the token stands for, which stays the same when the token is replaced."""
    token = os.environ["FOUREYES_TOKEN"].strip()
    try:
        claims = jwt.decode(token, options={"verify_signature": False})
    except jwt.PyJWTError:
        return token
    return [claims.get(name) for name in ("iss", "tenant", "sub")]


def _http_token() -> str:
    token = os.environ.get("FOUREYES_MCP_TOKEN", "").strip()
    if len(token) < MIN_TOKEN_CHARS:
        raise UsageError(
            f"Set FOUREYES_MCP_TOKEN to a secret of at least {MIN_TOKEN_CHARS} characters, such as "
            "the output of `openssl rand -hex 32`. MCP clients send it as their bearer token."
        )
    return token


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}:{port} ({error}). Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
