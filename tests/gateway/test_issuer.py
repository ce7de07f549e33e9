import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.gateway.support import bearer, serving
from tests.loopback import Reply
from toolrail import DefinitionError, Engine
from toolrail.gateway import OPERATOR, Issuer
from toolrail.gateway import issuer as settings
from toolrail.testing import FakeClock

AUDIENCE = "https://tools.example/mcp"
KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))


class AuthorizationServer:
    def __init__(self, server):
        self.url, self.requests = server.url, server.requests
        self.keys = {"one": KEY}
        self.metadata_at = "/.well-known/openid-configuration"
        self.is_up = True
        server.answer(self._answer)

    def _answer(self, request):
        if self.is_up and request.path == self.metadata_at:
            return Reply({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})
        if self.is_up and request.path == "/keys":
            return Reply({"keys": [_public(id, key) for id, key in self.keys.items()]})
        return Reply(status=404)

    def token(self, key=KEY, id="one", algorithm="ES256", **changes):
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "ann", "exp": time.time() + 900}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        return bearer(jwt.encode(claims, key, algorithm, {"kid": id}))


def _public(id, key):
    kind = jwt.get_algorithm_by_name("RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256")
    return {**kind.to_jwk(key.public_key(), as_dict=True), "kid": id}


@pytest.fixture
def issuer(server):
    return AuthorizationServer(server)


@pytest.fixture
async def client(shop, issuer):
    engine = Engine(shop.tools(), clock=FakeClock())
    async with serving(engine, issuer=Issuer(issuer.url, AUDIENCE)) as client:
        client.clock = engine._runtime.clock
        yield client


async def status(client, headers):
    return (await client.get("/v1/tools", headers=headers)).status_code


async def test_the_subject_and_scopes_make_the_caller(client, issuer):
    assert (await client.post("/v1/tools/wait", headers=issuer.token())).json()["value"] == "ann"
    for claims, expected in (({}, 403), ({"scope": "a money"}, 200), ({"scp": ["money", 1]}, 200)):
        headers = issuer.token(**claims)
        response = await client.post("/v1/tools/pay", json={"amount": 1}, headers=headers)
        assert response.status_code == expected
    refused = await client.get("/v1/ledger", headers=issuer.token())
    assert f'error="insufficient_scope", scope="{OPERATOR}"' in refused.headers["www-authenticate"]
    assert (await client.get("/v1/ledger", headers=issuer.token(scope=OPERATOR))).status_code == 200
    assert all("Authorization" not in request.headers for request in issuer.requests)


async def test_bad_tokens_are_refused(client, issuer):
    for changes in (
        *({"aud": aud} for aud in ("https://other.example", None)),
        *({"iss": iss} for iss in ("https://other.example", None)),
        *({"exp": exp} for exp in (time.time() - 60, None, "soon", [1], float("inf"))),
        *({"sub": sub} for sub in (None, "", 7, "token", "stdio", "key:bob")),
        {"nbf": time.time() + 600},
        {"key": OTHER_KEY},
        {"id": "absent"},
        {"key": None, "algorithm": "none"},
        {"key": "s" * 32, "algorithm": "HS256"},
    ):
        assert await status(client, issuer.token(**changes)) == 401, changes


async def test_rsa_keys_and_the_other_metadata_address(client, issuer):
    key = issuer.keys["two"] = rsa.generate_private_key(65537, 2048)
    issuer.metadata_at = "/.well-known/oauth-authorization-server"
    for algorithm in ("RS256", "PS256"):
        assert await status(client, issuer.token(key, "two", algorithm)) == 200
    assert await status(client, issuer.token(key, "one", "RS256")) == 401


async def test_rotated_keys_are_fetched_but_not_for_every_unknown_one(client, issuer):
    assert await status(client, issuer.token()) == 200
    issuer.keys = {"two": OTHER_KEY}
    assert await status(client, issuer.token(OTHER_KEY, "two")) == 401
    assert len(issuer.requests) == 2
    await client.clock.advance(settings.RETRY_SECONDS)
    assert await status(client, issuer.token(OTHER_KEY, "two")) == 200
    assert await status(client, issuer.token()) == 401


async def test_known_keys_outlast_an_outage_for_a_while(client, issuer):
    assert await status(client, issuer.token()) == 200
    issuer.is_up = False
    await client.clock.advance(settings.REFRESH_SECONDS)
    assert await status(client, issuer.token()) == 200
    await client.clock.advance(settings.STALE_SECONDS)
    assert await status(client, issuer.token()) == 503


async def test_a_client_without_a_token_is_led_to_the_issuer(client, issuer):
    del client.headers["Authorization"]
    path = "/.well-known/oauth-protected-resource/mcp"
    challenge = (await client.post("/mcp")).headers["www-authenticate"]
    assert f'resource_metadata="https://tools.example{path}"' in challenge
    assert (await client.get(path)).json() == {
        "resource": AUDIENCE,
        "authorization_servers": [issuer.url],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["money"],
    }


def test_keys_must_come_over_https():
    with pytest.raises(DefinitionError, match="https"):
        Issuer("http://login.example", AUDIENCE)
