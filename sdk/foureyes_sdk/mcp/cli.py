"""The `foureyes-mcp` command."""

import argparse
import asyncio
import logging
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

from foureyes_sdk.errors import FourEyesError


def main() -> None:
    options = _parse(sys.argv[1:])
    if not (find_spec("mcp") and find_spec("platformdirs")):
        sys.exit("foureyes-mcp: in the foureyes folder, run `pip install './sdk[mcp]'`.")
    from foureyes_sdk.mcp.launch import launch

    logging.basicConfig(level=logging.WARNING, format="foureyes-mcp: %(message)s")
    try:
        asyncio.run(launch(options))
    except FourEyesError as error:
        sys.exit(f"foureyes-mcp: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="foureyes-mcp",
        usage="%(prog)s [options] (--url URL | -- COMMAND [ARGUMENT ...])",
        description="Put an MCP server behind foureyes. Reads FOUREYES_URL and FOUREYES_TOKEN.",
        allow_abbrev=False,
    )
    add = parser.add_argument_group("the MCP server to govern").add_argument
    add("command", nargs="*", metavar="COMMAND", help="start it over stdio")
    add("--url", help="or reach it over streamable HTTP")
    add(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="send this to --url; $VARIABLE is read from the environment",
    )
    add = parser.add_argument_group("serving (stdio unless --port is given)").add_argument
    add("--port", type=int, help="serve streamable HTTP to clients that have FOUREYES_MCP_TOKEN")
    add("--host", default="127.0.0.1", help="the address for --port (default: %(default)s)")
    add = parser.add_argument_group("calls").add_argument
    add(
        "--hold",
        type=float,
        default=2.0,
        metavar="SECONDS",
        help='wait this long for a reviewer before answering "pending" (default: %(default)s)',
    )
    add("--on-behalf-of", metavar="USER", help="the person that the agent acts for")
    add("--request-id", metavar="ID", help="file every call under this request")
    add("--conversation-id", metavar="ID", help="file every call under this conversation")
    add("--model", metavar="NAME", help="the model that makes the calls")
    add("--prompt-version", metavar="VERSION", help="the version of the agent's prompt")
    add(
        "--no-effect",
        action="append",
        default=[],
        metavar="TOOL",
        help="an error result of this tool (or pattern) means that it changed nothing",
    )
    add("--state", type=Path, metavar="FILE", help="where to remember open calls")
    options = parser.parse_args(arguments)
    if bool(options.command) == bool(options.url):
        parser.error("name the MCP server once: either --url URL or -- COMMAND")
    if options.header and not options.url:
        parser.error("--header goes with --url; a COMMAND reads the environment instead")
    if not 0 <= options.hold <= 3600:
        parser.error("--hold takes 0 to 3600 seconds")
    return options
