from tests.evals.support import case, played
from tests.gateway.dashboard.conftest import empty_site, page, site, store  # noqa: F401
from tests.gateway.dashboard.site import MARKUP, Desk
from toolrail import Engine
from toolrail.evals import Suite, evaluate, trend

# ruff: noqa: F811


async def publish(site, suite, failing):
    cases = [
        case(name=f"{MARKUP} {n}", expect={"answer": "No." * (n < failing) or "Done."})
        for n in range(4)
    ]
    report = await evaluate(Suite.of(suite, cases), Engine([]))
    await trend.publish(site.engine._runtime.store, report)


async def test_the_trend(empty_site):
    assert "No runs yet" in await empty_site.text("evals")
    for suite, failing in ((MARKUP, 3), (MARKUP, 1), ("other", 0)):
        await publish(empty_site, suite, failing)
    assert "Suite other Offline1 run," in await empty_site.text("evals")
    text = await empty_site.text("evals", suite=MARKUP)
    assert f"1 case failed in the last run: {MARKUP} 0" in text
    assert text.index("3 of 4 75.0%") < text.index("1 of 4 25.0%")
    assert "<script>alert" not in (await empty_site.get("evals", suite=MARKUP)).text
    assert (await empty_site.get("evals", suite="none")).status_code == 404


async def test_a_store_keeps_only_so_many(durable_url, monkeypatch):
    monkeypatch.setattr(trend, "RUNS_KEPT", 2)
    async with Engine([], durable_url) as engine:
        for count in (1, 2, 3):
            report = await played([], *(case(name=str(n)) for n in range(count)))
            await trend.publish(engine._runtime.store, report)
        (runs,) = await trend.trends(engine._runtime.store)
    assert [run["cases"] for run in runs] == [2, 3]


async def test_the_button_on_a_trace_gives_a_case_that_fails(site, page, folder):
    await publish(site, MARKUP, 1)
    await page.set_extra_http_headers({"Authorization": f"Bearer {site.key}"})
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(f"{site.url}evals")
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await page.goto(f"{site.url}trace?id={site.trace_id}")
    await page.get_by_text("Make a test case").click()
    async with page.expect_download() as download:
        await page.get_by_text("Download").click()
    await (await download.value).save_as(folder / "case.yaml")
    report = await evaluate(Suite.load("case.yaml"), Desk().engine(None))
    ((found,),) = report.failures.values()
    assert found.startswith("echo.error: expected success, got failed")
