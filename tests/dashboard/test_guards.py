"""Who gets a page, what a form must prove, and what bad input gets."""

from datetime import timedelta

import httpx2
import pytest

from foureyes.dashboard.app import ROUTES
from foureyes.dashboard.settings import DashboardSettings
from foureyes.dashboard.visit import local_path
from foureyes.errors import Invalid
from tests.dashboard.people import hidden_fields, link_for, refund, token_of
from tests.support.site import POLICY

PRIVATE = [route for route in ROUTES if not route.public]
FIELDS = (
    *("tab", "cursor", "id", "kind", "tool", "agent", "tier", "percent", "version", "against"),
    *("since", "until", "risk", "days", "next", "token", "decision", "revision", "action", "text"),
    *("base_version", "arguments", "outcome", "cap", "format", "policy_version", "after"),
    *("shown", "row", "back", "form"),
)


@pytest.fixture
def stranger(sqlite_tenant):
    with httpx2.Client(base_url=sqlite_tenant.servers[0].url, verify=False) as http:
        yield http


def test_only_a_persons_session_opens_a_page(sqlite_tenant, stranger):
    site = sqlite_tenant
    tokens = [
        "",
        site.token("agent:bot"),
        site.token("user:ada"),
        site.token("agent:bot", kind="session"),
        site.token("user:ada", kind="session", lifetime=timedelta(microseconds=1)),
        token_of(link_for(site, "ada")),
    ]
    for token in tokens:
        headers = {"cookie": f"foureyes_session={token}", "authorization": f"Bearer x{token}"}
        for route in (route for route in PRIVATE if route.method == "GET"):
            answer = stranger.get(route.path.format(id="act_1"), headers=headers)
            assert answer.headers["location"].startswith("/login"), route.path
        assert stranger.post("/logout", headers=headers).status_code in (303, 403)


def test_signing_out_counts_even_if_the_session_has_run_out(stranger):
    assert "foureyes_signed_out" in stranger.post("/logout").cookies


def test_a_session_opens_no_api_route_and_an_api_token_starts_no_session(
    sqlite_tenant, session, stranger
):
    ada = session(sqlite_tenant, "ada")
    bearer = {"authorization": f"Bearer {ada.http.cookies['foureyes_session']}"}

    assert ada.get("/v1/actions").status_code == 401
    assert stranger.get("/v1/actions", headers=bearer).status_code == 401
    answer = stranger.post("/login/link", data={"token": sqlite_tenant.token("user:ada")})
    assert (answer.status_code, dict(stranger.cookies)) == (403, {})
    assert "Only people" in sqlite_tenant.cli("login", "agent:bot", check=False).stderr


def test_a_preview_does_not_spend_a_link_but_time_does(sqlite_tenant, stranger):
    link = link_for(sqlite_tenant, "sam")
    old = link_for(sqlite_tenant, "sam", lifetime=timedelta(microseconds=1))

    assert (stranger.get(link).status_code, dict(stranger.cookies)) == (200, {})
    answers = [
        stranger.post("/login/link", data={"token": token_of(each)}) for each in (old, link, link)
    ]
    assert [answer.status_code for answer in answers] == [403, 303, 403]


def test_cookies_are_http_only_same_site_and_secure_behind_https(sqlite_tenant, stranger):
    def cookie(**headers):
        form = {"token": token_of(link_for(sqlite_tenant, "sam"))}
        return stranger.post("/login/link", data=form, headers=headers).headers["set-cookie"]

    plain, proxied = cookie(), cookie(**{"x-forwarded-proto": "https"})

    assert {"HttpOnly", "SameSite=lax"} <= set(plain.split("; "))
    assert "Secure" not in plain.split("; ")
    assert proxied.startswith("__Host-") and "Secure" in proxied.split("; ")


def test_pages_cannot_be_framed_cached_or_made_to_run_inline_script(sqlite_tenant, session):
    sam = session(sqlite_tenant, "sam")

    for path in ("/", "/actions/none", "/login/link"):
        headers = sam.get(path).headers
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert headers["cache-control"] == "no-store"


def test_every_form_needs_this_sessions_token_and_this_site(sqlite_tenant, session):
    ada, other = session(sqlite_tenant, "ada"), session(sqlite_tenant, "ada")

    for route in (route for route in PRIVATE if route.method == "POST"):
        path, elsewhere = route.path.format(id="act_1"), {"sec-fetch-site": "same-site"}
        for answer in (
            ada.http.post(path),
            ada.post(path, csrf=other.csrf),
            ada.http.post(path, data={"csrf": ada.csrf}, headers=elsewhere),
        ):
            assert answer.status_code == 403 and "did not come from this session" in answer.text


@pytest.mark.parametrize("path", ["//a.example", "/\\a.example", "https://a.example", "/\t/a", ""])
def test_a_return_address_is_never_another_site(path):
    assert local_path(path) == "/"


def test_nobody_sees_or_decides_beyond_their_roles_or_tenant(tenant, session):
    action = refund(tenant.client("agent:bot"), "SECRET-1", on_behalf_of="mei")
    elsewhere = tenant.for_tenant(f"{tenant.tenant}-b")
    elsewhere.apply()
    mei = session(tenant, "mei")

    for outsider in (session(tenant, "nobody"), session(elsewhere, "ada")):
        assert outsider.get(f"/actions/{action['id']}").status_code == 404
        assert outsider.vote(action).status_code == 404
        assert outsider.choose("approve", action).status_code == 404
        for path in ("/", "/audit", "/audit/actions", f"/trace?id={action['id']}"):
            assert "SECRET-1" not in outsider.get(path).text
    assert mei.vote(action).status_code == 403
    assert "SECRET-1" not in mei.get("/").text
    for path in ("/overview", "/policy", "/policy/edit", "/audit/integrity", "/audit/privacy"):
        assert mei.get(path).status_code == 403, path
    assert mei.post("/audit/export?format=csv").status_code == 403
    assert mei.post("/policy/edit", text=POLICY, base_version=1).status_code == 403
    assert session(tenant, "audrey").post("/holds", cap="stopped", reason="x").status_code == 403


def test_the_server_itself_refuses_high_risk_in_bulk(sqlite_tenant, session):
    bot, omar = sqlite_tenant.client("agent:bot"), session(sqlite_tenant, "omar")
    high, plain = bot.propose("unlock_account", {}), refund(bot, "B")
    form = hidden_fields(omar.choose("reject", high, plain))

    answer = omar.post("/several/votes", **form | {"decision": "approve"})

    assert answer.status_code == 409 and "1 vote was recorded" in answer.text
    assert [bot.read(each)["status"] for each in (high, plain)] == ["pending", "approved"]
    assert omar.post("/several/votes", comment=" ", **form).status_code == 422
    omar.post("/several/votes", comment="No.", **form)
    assert bot.read(high)["status"] == "rejected"


@pytest.mark.parametrize("junk", ["\x00", "9" * 400], ids=["NUL", "long"])
def test_bad_input_never_gets_a_server_error(tenant, session, junk):
    tenant.apply(POLICY.replace('"user:ada": [admin]', '"user:ada": [admin, finance]'))
    ada, action = session(tenant, "ada"), refund(tenant.client("agent:bot"))
    form = dict.fromkeys(FIELDS, junk)

    for route in (route for route in ROUTES if route.path not in ("/live", "/logout")):
        path = route.path.format(id=action["id"])
        if route.method == "POST":
            answers = [
                ada.post(path),
                ada.post(path, **form),
                ada.post(path, **form | {"revision": 1}),
            ]
        else:
            answers = [ada.get(path, **{name: junk}) for name in ("id", "since", "cursor", "tool")]
            answers.append(ada.get(path, **form))
        assert max(answer.status_code for answer in answers) < 500, route.path
    assert ada.get("/audit", since="0001-01-01T00:00").status_code == 422
    assert ada.get("/actions/%00").status_code == 404


@pytest.mark.parametrize(
    "settings",
    [
        {"ISSUER": "http://id.example", "CLIENT_ID": "foureyes"},
        {"ISSUER": "https://id.example"},
        {"CLIENT_ID": "foureyes"},
    ],
)
def test_a_provider_that_is_unprotected_or_half_set_is_refused(monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"FOUREYES_OIDC_{name}", value)

    with pytest.raises(Invalid, match="FOUREYES_OIDC_ISSUER"):
        DashboardSettings.load()


def test_an_unknown_address_gets_a_page_in_a_browser_and_a_problem_elsewhere(
    sqlite_tenant, session, stranger
):
    as_browser = {"accept": "text/html,*/*"}

    for http, way_on in ((stranger, "Sign in"), (session(sqlite_tenant, "sam").http, "the queue")):
        page = http.get("/qeue", headers=as_browser)
        assert page.status_code == 404 and way_on in page.text
        assert "default-src 'none'" in page.headers["content-security-policy"]
    for answer in (stranger.get("/qeue"), stranger.get("/v1/qeue", headers=as_browser)):
        assert (answer.status_code, answer.json()["code"]) == (404, "not_found")
