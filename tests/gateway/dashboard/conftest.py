import shutil

import pytest

from tests.gateway.dashboard.site import Desk, Site
from tests.gateway.support import operator_key, serving

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture
def store(sqlite_url):
    return sqlite_url


@pytest.fixture
async def empty_site(store):
    desk = Desk()
    async with serving(desk.engine(store)) as client:
        del client.headers["Authorization"]
        site = Site(client, desk)
        site.key = (await operator_key(site.engine))["Authorization"].removeprefix("Bearer ")
        assert (await site.sign_in(site.key)).status_code == 303
        yield site


@pytest.fixture
async def site(empty_site):
    await empty_site.fill()
    return empty_site


@pytest.fixture
async def page():
    """A tab. A dialog, a script's error or a breach of the page's policy fails the test."""
    playwright = pytest.importorskip("playwright.async_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    playwright.expect.set_options(timeout=30_000)
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        page, faults = await browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        await browser.close()
    assert faults == []
