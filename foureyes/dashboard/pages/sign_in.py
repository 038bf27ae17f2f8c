"""Signing in by link or identity provider, signing out, and choosing a language or a theme."""

from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from starlette.responses import Response

from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import THEMES, Visit, local_path, redirect
from foureyes.errors import NotFound, Unauthenticated
from foureyes.service.access import sign_in
from foureyes.service.service import system
from foureyes.service.terms import Caller
from foureyes.words.language import LANGUAGES

if TYPE_CHECKING:
    from foureyes.dashboard.oidc import Provider

CALLBACK = "/login/callback"
PREFERENCE_LIFETIME = timedelta(days=365)
WANTED_PAGE_LIFETIME = timedelta(hours=1)

pages = Pages()


@pages.get("/login", public=True)
def login_page(visit: Visit) -> Response:
    if _signed_in(visit):
        return redirect(local_path(visit.query.get("next")))
    response = _login_page(visit)
    # A sign-in link is printed elsewhere, and cannot know which page was asked for.
    wanted = quote(local_path(visit.query.get("next")), safe="")
    visit.set_cookie(response, "next", wanted, WANTED_PAGE_LIFETIME)
    return response


@pages.get("/login/link", public=True)
def link_page(visit: Visit) -> Response:
    """Only the POST spends the link, so a chat program's preview of it does no harm."""
    token = visit.query.get("token", "")
    try:
        holder = visit.service.authenticate(token, "login")
        with visit.service.read(holder):
            pass
    except Unauthenticated:
        return _login_page(visit, spent=True)
    return visit.open_page("link", holder=holder, token=token, current=_signed_in(visit))


@pages.post("/login/link", public=True)
def redeem_link(visit: Visit) -> Response:
    service, lifetime = visit.service, visit.settings.session_lifetime
    try:
        holder = service.authenticate(visit.text("token"), "login")
        session = service.write(
            holder, lambda t: sign_in.redeem_link(t, service.token_secret, lifetime)
        )
    except Unauthenticated:
        return _login_page(visit, spent=True)
    if current := _signed_in(visit):
        service.write(current, sign_in.sign_out)
    wanted = visit.cookie("next")
    response = _enter(visit, session, local_path(unquote(wanted or "/")))
    if wanted:
        visit.set_cookie(response, "next", "", timedelta())
    return response


@pages.get("/login/oidc", public=True)
async def go_to_provider(visit: Visit) -> Response:
    from foureyes.dashboard.oidc import ATTEMPT_LIFETIME

    next_path = local_path(visit.query.get("next"))
    url, attempt = await _provider(visit).begin(
        visit.base_url + CALLBACK, next_path, ask_again=bool(visit.cookie("signed_out"))
    )
    response = redirect(url)
    visit.set_cookie(response, "attempt", attempt, ATTEMPT_LIFETIME)
    return response


@pages.get(CALLBACK, public=True)
async def back_from_provider(visit: Visit) -> Response:
    service, settings = visit.service, visit.settings
    name, groups, next_path = await _provider(visit).finish(
        visit.base_url + CALLBACK, visit.cookie("attempt") or "", visit.query
    )
    secret, lifetime = service.token_secret, settings.session_lifetime
    session = await service.submit(
        system(settings.oidc_tenant, "oidc"),
        lambda transaction: sign_in.start_session(transaction, secret, name, groups, lifetime),
    )
    response = _enter(visit, session, next_path)
    for name in ("attempt", "signed_out"):
        visit.set_cookie(response, name, "", timedelta())
    return response


def _leave(visit: Visit) -> Response:
    response = redirect("/login")
    visit.set_cookie(response, "session", "", timedelta())
    # The provider's own session lives on, and would sign the next person at this desk in as us.
    visit.set_cookie(response, "signed_out", "yes", PREFERENCE_LIFETIME)
    return response


@pages.post("/logout", without_session=_leave)
def sign_out(visit: Visit) -> Response:
    visit.write(sign_in.sign_out)
    return _leave(visit)


@pages.post("/preferences", public=True)
def set_preference(visit: Visit) -> Response:
    response = redirect(local_path(visit.text("next")))
    for name, choices in (("language", LANGUAGES), ("theme", THEMES)):
        if visit.text(name) in choices:
            visit.set_cookie(response, name, visit.text(name), PREFERENCE_LIFETIME)
    return response


def _login_page(visit: Visit, *, spent: bool = False) -> Response:
    return visit.open_page(
        "login",
        403 if spent else 200,
        spent=spent,
        new_install=sign_in.is_new_install(visit.service),
        next_path=local_path(visit.query.get("next")),
    )


def _enter(visit: Visit, session: str, path: str) -> Response:
    response = redirect(path)
    visit.set_cookie(response, "session", session, visit.settings.session_lifetime)
    return response


def _signed_in(visit: Visit) -> Caller | None:
    try:
        with visit.read():
            return visit.caller
    except Unauthenticated:
        return None


def _provider(visit: Visit) -> "Provider":
    """Made on first use: a server without one need not load Authlib."""
    from foureyes.dashboard.oidc import Provider

    if not visit.settings.oidc_issuer:
        raise NotFound("not_found", "No identity provider is set. See FOUREYES_OIDC_ISSUER.")
    state = visit.request.app.state
    if not hasattr(state, "identity_provider") or state.identity_provider.may_be_outdated:
        state.identity_provider = Provider(visit.settings, visit.service.token_secret)
    provider: Provider = state.identity_provider
    return provider
