"""The operating page and the compose file, held against the product."""

import os
import re
import subprocess
from contextlib import closing

import psycopg
import yaml

from foureyes.api.settings import ServerSettings
from foureyes.settings import Settings
from tests.support.kafka import Kafka
from tests.support.pages import ROOT, page, snippets
from tests.support.postgres import Postgres
from tests.support.probes import METRICS_TOKEN, get, log_lines
from tests.support.site import Site, wait_until

PATH = "docs/operating.md"
PAGE = page(PATH)


def test_the_page_lists_each_setting_with_its_default():
    rows = dict(re.findall(r"^\| `FOUREYES_(\w+)` \|([^|]*)\|", PAGE, re.MULTILINE))
    fields = Settings.model_fields | ServerSettings.model_fields
    del fields["callback_prefixes"]  # With the notifications.

    assert rows.keys() >= {name.upper() for name in fields}
    for name in ("rate_limit", "log_level"):
        assert rows[name.upper()].strip(" `") == str(fields[name].default)


def test_the_page_lists_each_metric_and_shows_a_true_log_line(new_tenant):
    tenant = new_tenant()
    bot, server = tenant.client("agent:bot"), tenant.servers[0]
    for tool in ("add_tag", "get_order"):
        bot.propose(tool, {}, idempotency_key="k")

    served = re.findall(r"# TYPE (\w+)", get(server, "/metrics", METRICS_TOKEN).text)

    listed = re.findall(r"^\| `(foureyes_\w+)`", PAGE, re.MULTILINE)
    assert set(listed) == {name for name in served if not name.endswith("_created")}
    [line] = wait_until(lambda: [x for x in log_lines(server) if x.get("tenant") == tenant.tenant])
    assert line.keys() - {"dropped_lines"} == yaml.safe_load(snippets(PATH, "json")[0]).keys()


def test_the_compose_files_commands_bring_up_a_restricted_server(postgres, tmp_path):
    services = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text())["services"]
    with closing(Postgres()) as own, closing(Kafka(real="")) as kafka:
        url = own.create_database()
        with psycopg.connect(url) as connection:
            connection.execute(snippets(PATH, "sql")[0])
            connection.rollback()
        psql = [own.bin / "psql", url, "-v", "ON_ERROR_STOP=1", "-f", "deploy/server-role.sql"]
        subprocess.run(psql, cwd=ROOT, env=os.environ | {"SERVER_PASSWORD": "it's"}, check=True)
        with closing(Site(tmp_path, url)) as site:
            site.cli(*services["migrate"]["command"])
            role = re.search(
                r"//(\w+)@", services["server"]["environment"]["FOUREYES_DATABASE_URL"]
            )
            settings = kafka.environment(topic := kafka.create_topic())
            as_role = url.replace("foureyes@", f"{role[1]}@")
            site.apply()
            site.serve(
                *services["server"]["command"][1:], FOUREYES_DATABASE_URL=as_role, **settings
            )

            assert site.client("agent:bot").propose("add_tag", {}, claim=True)["execute"]
            wait_until(lambda: any(b"action.claimed" in x.value() for x in kafka.read(topic)), 60)
            site.servers[0].process.terminate()
            assert site.servers[0].process.wait(30) == 0
