"""A stand-in's day, through the pages, the routes and the terminal."""

from datetime import UTC, datetime, timedelta

from tests.dashboard.people import path, refund, words
from tests.support.pages import shell, snippets


def test_a_stand_in_is_named_votes_and_is_on_record_with_the_lender(desk, bot, session, tmp_path):
    until = f"{datetime.now(UTC) + timedelta(days=7):%Y-%m-%dT%H:%M}"
    mei, lin, action = session(desk, "mei"), session(desk, "lin"), refund(bot, amount=900)
    assert lin.get(path(action)).status_code == 404
    assert "that is you" in words(mei.post("/stand-ins", to="mei", until=until))

    mei.post("/stand-ins", to="lin", until=until)
    shell(desk, *snippets("docs/stand-ins.md", "sh"), MEI=desk.token("user:mei"), UNTIL=until)

    assert "lin stands in for mei" in words(lin.get("/stand-ins"))
    assert "You stand in for mei" in words(lin.get(path(action)))
    assert lin.vote(action).status_code == 303
    assert "share one vote" in words(mei.get(path(action)))
    assert "lin, standing in for mei" in words(mei.get("/trace", id="A1"))
    assert "voted by user:lin for user:mei  approve" in desk.cli("trace", "A1").stdout

    api = desk.client("user:mei")
    [lent] = api.all("/v1/delegations")
    assert api.delete(f"/v1/delegations/{lent['id']}").http == 200
    assert lin.get(path(action)).status_code == 404

    desk.cli("export", "--business-id", "A1", "--out", bundle := tmp_path / "A1.jsonl")
    verified = desk.cli("verify", bundle, "--key", desk.cli("key").stdout.strip()).stdout
    assert "user:lin stood in for user:mei" in verified
