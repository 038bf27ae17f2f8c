"""What sign-in accepts from a provider: OpenID Connect Core and Discovery, RFC 7636 and 9207."""

import asyncio
import json
import threading
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from foureyes.dashboard.oidc import Provider
from foureyes.dashboard.settings import DashboardSettings
from foureyes.errors import Forbidden, Unavailable

KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
SECRET = "s" * 32
CALLBACK = "http://127.0.0.1/login/callback"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(self.server.pages[self.path]).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        form = self.rfile.read(int(self.headers["content-length"])).decode()
        self.server.redeemed = dict(parse_qsl(form))
        self.do_GET()

    def log_message(self, *_):
        pass


class Issuer(HTTPServer):
    """A provider on loopback that says whatever a test tells it to. None leaves a field out."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.redeemed = f"http://127.0.0.1:{self.server_port}", None

    def sign_in(self, *, metadata=(), answer=(), claims=(), userinfo=(), signer=None, settings=()):
        described = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "userinfo_endpoint": f"{self.url}/userinfo",
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["RS256", "HS256", "none"],
            "authorization_response_iss_parameter_supported": True,
        }
        self.pages = {
            "/.well-known/openid-configuration": changed(described, metadata),
            "/keys": {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), True)]},
            "/userinfo": changed({"sub": "7"}, userinfo),
        }
        usual = {"oidc_issuer": self.url, "oidc_client_id": "us", "oidc_client_secret": SECRET}
        provider = Provider(DashboardSettings(**changed(usual, settings)), b"k" * 32)
        url, attempt = asyncio.run(provider.begin(CALLBACK, "/"))
        self.asked, now = dict(parse_qsl(urlsplit(url).query)), int(time.time())
        who = {"iss": self.url, "sub": "7", "email": "mei@example.com", "email_verified": True}
        when = {"aud": "us", "iat": now, "exp": now + 600, "nonce": self.asked["nonce"]}
        token = jwt.encode(changed(who | when, claims), *signer or (KEY, "RS256"))
        self.pages["/token"] = {"id_token": token, "access_token": "a", "token_type": "Bearer"}
        back = changed({"code": "c", "state": self.asked["state"], "iss": self.url}, answer)
        return asyncio.run(provider.finish(CALLBACK, attempt, back)).name


def changed(usual, changes):
    return {name: value for name, value in (usual | dict(changes)).items() if value is not None}


@pytest.fixture
def issuer():
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_code_is_redeemed_with_the_verifier_of_its_challenge(issuer):
    assert issuer.sign_in() == "mei@example.com"

    verifier = issuer.redeemed["code_verifier"]
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    assert 43 <= len(verifier) <= 128
    assert issuer.asked["code_challenge"] == challenge
    assert issuer.asked["code_challenge_method"] == "S256"


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"iss": "https://other.example"}, "iss"),
        ({"aud": "them"}, "aud"),
        ({"aud": ["us", "them"], "azp": "us"}, "FOUREYES_OIDC_OTHER_AUDIENCES"),
        ({"azp": "them"}, "azp"),
        ({"exp": 1}, "expired"),
        ({"iat": 2**33}, "future"),
        ({"nonce": "another"}, "nonce"),
        *[({name: None}, name) for name in ("iss", "sub", "aud", "exp", "iat", "nonce")],
    ],
    ids=str,
)
def test_an_id_token_with_a_wrong_claim_is_refused(issuer, caplog, claims, cause):
    with pytest.raises(Unavailable):
        issuer.sign_in(claims=claims)

    assert cause in caplog.records[-1].cause


@pytest.mark.parametrize("signer", [(OTHER_KEY, "RS256"), (SECRET, "HS256"), (None, "none")])
def test_an_id_token_needs_the_signature_of_a_published_key(issuer, signer):
    with pytest.raises(Unavailable):
        issuer.sign_in(signer=signer)


def test_another_audience_can_be_trusted(issuer):
    claims = {"aud": ["us", "project"], "azp": "us"}

    assert issuer.sign_in(claims=claims, settings={"oidc_other_audiences": ["project"]})


@pytest.mark.parametrize("sender", ["https://other.example", "", None])
def test_a_code_that_the_provider_does_not_own_up_to_is_not_redeemed(issuer, sender):
    with pytest.raises(Unavailable):
        issuer.sign_in(answer={"iss": sender})

    assert issuer.redeemed is None


def test_a_provider_that_promises_no_iss_parameter_need_send_none(issuer):
    silent = {"authorization_response_iss_parameter_supported": None}

    assert issuer.sign_in(metadata=silent, answer={"iss": None})


def test_the_issuer_matches_to_the_letter(issuer, caplog):
    slashed = f"{issuer.url}/"
    theirs = {"metadata": {"issuer": slashed}, "answer": {"iss": slashed}}

    with pytest.raises(Unavailable):
        issuer.sign_in(**theirs, claims={"iss": slashed})

    assert f"{slashed}: FOUREYES_OIDC_ISSUER" in caplog.records[-1].cause
    assert issuer.sign_in(**theirs, claims={"iss": slashed}, settings={"oidc_issuer": slashed})


def test_nobody_is_sent_to_a_page_without_tls(issuer, caplog):
    with pytest.raises(Unavailable):
        issuer.sign_in(metadata={"authorization_endpoint": "http://sso.example/authorize"})

    assert "https://" in caplog.records[-1].cause


def test_user_info_counts_only_for_the_same_person_and_address(issuer):
    unsaid, verified = {"email_verified": None}, {"email_verified": True}

    assert issuer.sign_in(claims=unsaid, userinfo=verified | {"email": "mei@example.com"})
    with pytest.raises(Forbidden, match="verified"):
        issuer.sign_in(claims=unsaid, userinfo=verified | {"email": "eve@example.com"})
    with pytest.raises(Unavailable):
        issuer.sign_in(claims=unsaid, userinfo=verified | {"sub": "8"})


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_provider_that_has_been_corrected_is_read_again(issuer, site):
    issuer.sign_in()
    described = issuer.pages["/.well-known/openid-configuration"]
    site.serve(FOUREYES_OIDC_ISSUER=issuer.url, FOUREYES_OIDC_CLIENT_ID="us")
    browser = site.client("user:mei").http

    described["issuer"] = f"{issuer.url}/wrong"
    refused = browser.get("/login/oidc")
    described["issuer"] = issuer.url

    assert (refused.status_code, browser.get("/login/oidc").is_redirect) == (503, True)
