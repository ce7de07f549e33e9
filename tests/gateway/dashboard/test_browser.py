import asyncio
import re
import signal
import socket
import sys
from contextlib import asynccontextmanager

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.gateway.dashboard.site import MARKUP
from tests.gateway.support import TOKEN, bearer, client_for
from tests.support import said, until

expect = pytest.importorskip("playwright.async_api").expect


async def sign_in(page, url, key):
    await page.goto(url)
    await page.get_by_label("Token").fill(key)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()


async def test_every_page_shows_markup_as_text_and_fits_a_phone(site, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await sign_in(page, site.url, site.key)
    await page.set_viewport_size({"width": 360, "height": 740})
    for path in site.paths:
        assert (await page.goto(site.url + path)).ok
        if path in site.paths_with_markup:
            assert MARKUP[2:] in await page.locator("main").text_content(), path
        assert await page.locator("main img, body script").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert all(url.startswith(site.url) for url in asked)


async def test_from_the_overview_to_a_fault_and_an_approval_under_a_prefix(site, page):
    host = Starlette(routes=[Mount("/deep/tools", site.client.gateway)])
    async with running(host) as url:
        await sign_in(page, f"{url}/deep/tools/dashboard", site.key)
        [cookie] = await page.context.cookies()
        assert cookie["path"] == "/deep/tools/dashboard"
        assert await page.evaluate("document.cookie") == ""

        await page.get_by_role("link", name="echo", exact=True).click()
        await page.get_by_role("link", name="invalid_arguments").click()
        await expect(page.get_by_label("Code")).to_have_value("invalid_arguments")
        await page.get_by_label("Code").select_option("failed")
        await page.get_by_role("button", name="Search").click()
        await expect(page.locator("tbody")).to_contain_text("raise")
        await page.locator("tbody a").first.click()
        await expect(page.locator("#answer .ungrounded").first).to_have_text("87")
        await expect(page.locator("#answer .cited").first).to_have_text("21.5")
        await expect(page.locator("g.edge")).to_have_count(1)
        await page.locator(".waterfall a", has_text="flaky").click()
        await expect(page.locator(":target")).to_contain_text("Attempts")

        await page.get_by_role("link", name="Inbox 2").click()
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator(".banner")).to_contain_text("refund was approved by olga")
        await page.get_by_role("button", name="It had no effect").click()
        await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        await page.get_by_role("button", name="Sign out").click()
        await expect(page.get_by_label("Token")).to_be_visible()
    await site.session.resume()
    assert site.desk.paid == [500]


async def test_the_keyboard_the_theme_and_a_double_click(site, page):
    async def background():
        return await page.evaluate("getComputedStyle(document.body).backgroundColor")

    await sign_in(page, site.url, site.key)
    await page.wait_for_load_state()
    await page.keyboard.press("Tab")
    await expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    await page.keyboard.press("/")
    await page.keyboard.type(site.trace_id)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="Waterfall")).to_be_visible()

    light = await background()
    await page.emulate_media(color_scheme="dark")
    assert await background() != light
    await page.locator("#theme").press("Enter")
    await page.goto(f"{site.url}inbox")
    assert await background() == light

    await page.get_by_label("Reason").fill("Too much")
    await page.keyboard.press("Enter")
    await expect(page.locator(".banner")).to_contain_text("rejected by olga")
    assert (await site.engine.approval(site.approval_id)).reason == "Too much"

    for amount in (7, 8):
        await site.engine.call("refund", {"amount": amount})
    session = await page.context.new_cdp_session(page)
    await session.send("Animation.setPlaybackRate", {"playbackRate": 0})
    await page.goto(f"{site.url}inbox")
    await page.get_by_role("button", name="Approve").first.click(force=True)
    await expect(page.locator(".banner")).to_be_visible()
    await expect(page.get_by_role("button", name="Approve")).to_have_css("pointer-events", "none")


async def test_a_page_left_open_keeps_up_but_no_button_moves(site, page):
    await page.clock.install()
    await sign_in(page, site.url, site.key)
    await page.locator(".fix summary").first.click()
    await site.engine.call("ship", {"order": "another"})
    site.engine.observer.flush()
    await page.clock.fast_forward(11_000)
    await expect(page.locator("#waiting")).to_have_text("3")
    await expect(page.locator(".figures b").first).to_have_text("13")
    await expect(page.locator(".fix[open]")).to_have_count(0)

    await page.goto(f"{site.url}search")
    await site.engine.call("ship", {"order": "a third"})
    await page.clock.fast_forward(11_000)
    await expect(page.locator("#waiting")).to_have_text("4")

    await page.goto(f"{site.url}inbox")
    await site.engine.session().respond(said(("refund", {"amount": 7})))
    await page.clock.fast_forward(11_000)
    await expect(page.get_by_text("The inbox has changed")).to_be_visible()
    await expect(page.get_by_role("button", name="Approve")).to_have_count(1)

    await page.context.clear_cookies()
    await page.clock.fast_forward(11_000)
    await expect(page.get_by_text("no longer being updated")).to_be_visible()


async def test_the_command_prints_a_link_that_signs_in(site, store, page):
    arguments = ("dashboard", "--store", store, "--port", "0", "--by", "dana")
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "toolrail.cli", *arguments, **pipes
    )
    try:
        line = (await process.stdout.readline()).decode()
        link, url = re.fullmatch(r"Open ((http://127\.0\.0\.1:\d+/)\S+)\n", line).groups()
        async with client_for(url, headers={}) as client:
            for headers in ({}, bearer(TOKEN), bearer(site.key)):
                assert (await client.get("inbox", headers=headers)).status_code == 401
            assert (await client.get(link, headers={"Host": "evil.example"})).status_code == 403
        await page.goto(link)
        assert page.url == url
        await page.get_by_role("link", name="Inbox").click()
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator(".banner")).to_contain_text("approved by dana")
    finally:
        process.send_signal(signal.SIGINT)
        _, errors = await process.communicate()
    assert (process.returncode, errors) == (0, b"")
    assert (await site.engine.approval(site.approval_id)).decided_by == "dana"


@asynccontextmanager
async def running(app):
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving
