import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from tests.gateway.dashboard.site import Desk, Site, text_of
from tests.gateway.support import TOKEN, bearer, make_key, operator_key, serving
from tests.gateway.test_issuer import AUDIENCE, AuthorizationServer
from toolrail.cli import main
from toolrail.gateway import OPERATOR, Issuer
from toolrail.gateway.dashboard import logins
from toolrail.store import keys
from toolrail.testing import FakeClock


async def test_no_page_or_decision_without_an_operator(site):
    proof = await site.proof()
    site.client.cookies.clear()
    agent = await make_key(site.engine, "agent", "money")
    form = {"proof": proof, "action": "approve", "id": site.approval_id}
    for headers, status in (({}, 401), (bearer("wrong"), 401), (bearer(TOKEN), 403), (agent, 403)):
        for path in site.paths:
            response = await site.client.get(site.url + path, headers=headers)
            assert response.status_code == status
            assert "Sign in" in response.text and "onerror" not in response.text
        response = await site.client.post(f"{site.url}inbox", data=form, headers=headers)
        assert response.status_code == status
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        assert (await site.sign_in(token)).status_code == status
    assert not site.client.cookies
    assert (await site.engine.approval(site.approval_id)).state == "pending"
    assert (await site.client.get(site.url, headers=bearer(site.key))).status_code == 200


async def test_a_key_does_not_sign_in_from_a_url(empty_site):
    response = await empty_site.get("login", token=empty_site.key)
    assert response.status_code == 401
    assert "set-cookie" not in response.headers and empty_site.key not in response.text


async def test_neither_the_cookie_nor_the_store_holds_the_key(empty_site, tmp_path):
    site = empty_site
    header = (await site.sign_in(site.key)).headers["set-cookie"]
    assert "HttpOnly" in header and "SameSite=lax" in header and "Secure" not in header
    [secret] = site.client.cookies.values()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("*.db*"))
    assert keys.digest(secret.encode()).encode() in stored
    assert site.key not in header
    assert site.key.encode() not in stored and secret.encode() not in stored
    assert (await site.client.get("/v1/approvals")).status_code == 401
    assert (await site.client.get("/v1/approvals", headers=bearer(secret))).status_code == 401


async def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(empty_site):
    site = empty_site
    origin = {"Origin": f"https://127.0.0.1:{site.client.port}"}
    response = await site.client.post(f"{site.url}login", data={"token": site.key}, headers=origin)
    assert "Secure" in response.headers["set-cookie"]


async def test_a_login_holds_on_another_replica_until_signed_out(empty_site, store):
    [secret] = empty_site.client.cookies.values()
    async with serving(Desk().engine(store)) as other:
        del other.headers["Authorization"]
        other.headers["Cookie"] = f"toolrail-login-{other.port}={secret}"
        assert (await other.get("/dashboard/")).status_code == 200
        await empty_site.post("logout")
        assert (await other.get("/dashboard/")).status_code == 401


@pytest.mark.parametrize("ending", ["revoked", "expired"])
async def test_a_login_ends_with_its_key_or_its_time(store_url, ending):
    clock, desk = FakeClock(), Desk()
    async with serving(desk.engine(store_url, clock=clock)) as client:
        del client.headers["Authorization"]
        site = Site(client, desk)
        await site.sign_in((await operator_key(site.engine))["Authorization"].split()[1])
        assert (await site.get("inbox")).status_code == 200
        if ending == "revoked":
            revoking = (keys.CONVERSATION, True, keys.revoke, "olga", clock.now())
            await site.engine._runtime.store.run(*revoking)
        clock.elapsed += 2 if ending == "revoked" else logins.LIFETIME + 1
        assert (await site.get("inbox")).status_code == 401


async def test_an_issuers_operator_signs_in_with_a_jwt(server):
    issuer, desk = AuthorizationServer(server), Desk()
    async with serving(desk.engine(None), issuer=Issuer(issuer.url, AUDIENCE)) as client:
        del client.headers["Authorization"]
        site = Site(client, desk)
        for scope, status in (("money", 403), (OPERATOR, 303)):
            token = issuer.token(scope=scope)["Authorization"].split()[1]
            assert (await site.sign_in(token)).status_code == status
        assert "made by ann" in await site.text("inbox")


async def test_another_site_cannot_decide(site):
    url, form = f"{site.url}inbox", {"action": "approve", "id": site.approval_id}
    others_proof = await site.proof()
    await site.sign_in(site.key)
    proven = form | {"proof": await site.proof()}
    for data, headers in (
        (form, {}),
        (form | {"proof": "é"}, {}),
        (form | {"proof": others_proof}, {}),
        (proven, {"Origin": "http://127.0.0.1:1"}),
        (proven, {"Origin": "null"}),
        (proven, {"Host": "evil.example"}),
    ):
        assert (await site.client.post(url, data=data, headers=headers)).status_code == 403
    await site.get("inbox", **proven)
    assert (await site.engine.approval(site.approval_id)).state == "pending"
    assert (await site.client.post(url, data=proven)).status_code == 303


async def test_signing_in_leads_back_to_our_page_and_nowhere_else(empty_site):
    site = empty_site
    site.client.cookies.clear()
    assert 'name="next" value="./trace?id=a%2Fb"' in (await site.get("trace", id="a/b")).text
    for wanted, allowed in (
        ("./trace?id=a%2Fb", "./trace?id=a%2Fb"),
        ("./search?path=%0D%0Ax", "./search?path=%0D%0Ax"),
        ("//evil.example", "./"),
        ("https://evil.example/?a=b", "./"),
        ("./../v1/tools", "./"),
    ):
        assert (await site.sign_in(site.key, next=wanted)).headers["location"] == allowed


async def test_an_outage_is_told_without_its_details(empty_site, store):
    with closing(sqlite3.connect(store.removeprefix("sqlite:///"))) as connection:
        connection.execute("ALTER TABLE toolrail_records RENAME TO gone")
        response = await empty_site.get("search")
        connection.execute("ALTER TABLE gone RENAME TO toolrail_records")
    assert response.status_code == 503
    assert "The store cannot be read" in text_of(response) and "toolrail_" not in response.text
    assert (await empty_site.get("search")).status_code == 200


def test_the_command_names_what_is_wrong_with_its_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOOLRAIL_STORE", raising=False)
    (tmp_path / "notes.db").write_text("Not a database, but long enough to be read as one." * 9)
    for arguments, cause in (
        ([], "Name the store"),
        (["--store", "sqlite:///typo.db"], "There is no store"),
        (["--store", "sqlite:///notes.db"], "not a database"),
    ):
        result = CliRunner().invoke(main, ["dashboard", *arguments])
        assert (result.exit_code, cause in result.output) == (1, True), result.output
    assert not (tmp_path / "typo.db").exists()
