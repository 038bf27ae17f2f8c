"""The OpenAPI document, held against the server and given to a client generator.

With FOUREYES_TEST_THOROUGH=1, Schemathesis runs all its phases on both databases, for minutes.
"""

import json
import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.support.postgres import free_port
from tests.support.probes import get
from tests.support.site import POLICY

# In an environment of its own, since it needs an older jsonschema-rs than the server does.
SCHEMATHESIS = "schemathesis@4.32.5"
THOROUGH = bool(os.environ.get("FOUREYES_TEST_THOROUGH"))
# Each case of the stream lasts until its timeout.
QUICKLY = ["--max-examples", "3", "--phases", "fuzzing", "--exclude-operation-id", "stream_events"]
EFFORT = ["--max-examples", "40"] if THOROUGH else QUICKLY
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
FOR_AGENTS = ["propose", "claim", "report", "heartbeat", "batch", "record_notes", "list_tools"]

CONFIG = """
seed = 1
request-timeout = 90
headers = {{authorization = "Bearer {person}"}}
[dictionaries]
ids = {{values = {ids}}}
tools = {{values = ["get_order", "add_tag", "refund_order", "close_account"]}}
policies = {{values = [{policy}]}}
urls = {{values = ["{hook}"]}}
waits = {{values = [0, 0.01, 0.5]}}
[parameters]
"query.wait" = {{dictionary = "waits", probability = 1}}
"path.id" = {{dictionary = "ids", probability = 0.7}}
"body.tool" = {{dictionary = "tools", probability = 0.7}}
"body.text" = {{dictionary = "policies", probability = 0.3}}
"body.url" = {{dictionary = "urls", probability = 0.5}}
[[operations]]
include-operation-id = "stream_events"
request-timeout = 2
generation.max-examples = 10
[[operations]]
include-operation-id = {for_agents}
headers = {{authorization = "Bearer {agent}"}}
[[operations]]
# With a token of its own, since it may revoke the one that it is sent with.
include-operation-id = "revoke_token"
headers = {{authorization = "Bearer {spare}"}}
"""


def fill(bot, sam):
    """The ids of an action in each status that takes no waiting."""
    waiting = [bot.propose("unlock_account", {"n": number}) for number in range(5)]
    running = [bot.propose("add_tag", {"n": number}, claim=True) for number in range(4)]
    sam.vote(waiting[0], comment="Fine.")
    sam.vote(waiting[1], "reject")
    for action, outcome in zip(running, ("succeeded", "failed", "unknown"), strict=False):
        bot.report(action, outcome, result={"n": 1}, duration_ms=1.5)
    return [each["id"] for each in (*waiting, *running, bot.propose("invented", {}))]


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("database", ["postgresql", "sqlite"][: 1 + THOROUGH])
def test_schemathesis_finds_no_500_and_no_answer_outside_the_document(
    new_site, database, tmp_path, request
):
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if uv is None:
        missing("uv is not installed. Get it with: pip install uv")
    site = new_site(database)
    request.addfinalizer(site.close)
    site.apply(POLICY.replace('"user:ada": [admin]', '"user:ada": [admin, finance]'))
    hook = f"http://127.0.0.1:{free_port()}/hook"
    # No relay, so that nothing is ever sent to a URL that the fuzzer made up.
    server = site.serve(FOUREYES_RELAY_IN_SERVER="false", FOUREYES_WEBHOOK_PREFIXES=hook)
    bot, ada = site.client("agent:bot"), site.client("user:ada")
    (tmp_path / "schemathesis.toml").write_text(
        CONFIG.format(
            ids=json.dumps(fill(bot, site.client("user:sam"))),
            agent=bot.token,
            person=ada.token,
            spare=site.token("user:sam"),
            for_agents=json.dumps(FOR_AGENTS),
            policy=json.dumps(POLICY),
            hook=hook,
        )
    )
    command = [uv, "tool", "run", "--python", sys.executable, SCHEMATHESIS]
    command += ["run", f"{server.url}/openapi.json"]
    command += ["--checks", CHECKS, *EFFORT, "--suppress-health-check", "all", "--no-shrink"]
    command += ["--max-redirects", "0", "--warnings", "off"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    print(done.stdout[-20_000:], done.stderr)
    assert done.returncode == 0
    assert ada.get("/v1/tokens").http == 200, "the fuzzer lost its token, and tested only 401s"


def test_a_generated_java_client_takes_a_refund_through_its_life(sqlite_tenant, tmp_path):
    if not shutil.which("javac"):
        missing("Java is not installed. On Debian: apt-get install default-jdk-headless")
    server = sqlite_tenant.servers[0]
    (tmp_path / "openapi.json").write_text(get(server, "/openapi.json").text)
    # The generator's jar also holds the Jackson that its client needs. One annotation is missing.
    jar = str(files("openapi_generator_cli") / "openapi-generator.jar")
    (tmp_path / "Generated.java").write_text(
        "package javax.annotation; public @interface Generated "
        '{ String value(); String date() default ""; String comments(); }'
    )

    def run(program, *arguments):
        quickly = ("-J" if program == "javac" else "") + "-XX:TieredStopAtLevel=1"
        done = subprocess.run(
            [program, quickly, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    options = ["-g", "java", "--library", "native", "-p", "openApiNullable=false"]
    parts = (
        "apis,models,supportingFiles,apiDocs=false,modelDocs=false,apiTests=false,modelTests=false"
    )
    run("java", "-jar", jar, "generate", "-i", "openapi.json", *options, "--global-property", parts)
    sources = [*tmp_path.rglob("*.java"), Path(__file__).with_name("GeneratedClient.java")]
    run("javac", "-proc:none", "-cp", jar, "-d", "classes", *sources)
    tokens = [sqlite_tenant.token(each) for each in ("agent:bot", "user:sam")]

    printed = run(
        "java", "-cp", f"classes{os.pathsep}{jar}", "GeneratedClient", server.url, *tokens
    )

    assert printed.split() == ["pending", "approved", "true", "{paid=80}", "already_claimed"]
