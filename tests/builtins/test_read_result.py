from base64 import b64decode

import pytest

from tests.results.support import PNG, engine_for, shown, strict_json
from toolrail import Caller, Image, Limits
from toolrail.policies import Shape
from toolrail.testing import FakeClock

SHOP = {
    "orders": [{"id": n, "price": n % 7, "note": f"order {n}"} for n in range(300)],
    "城市": {"unit-price": "Ärger"},
    "log": "x" * 5000 + "Needle" + "y" * 5000 + "needle",
}


async def kept(value, cap=1000):
    """What the model saw of the value, and a function that reads it back."""
    engine = engine_for(value, limits=Limits(result_characters=cap))
    content = (await engine.call("get")).content
    assert len(content) <= cap
    handle = strict_json(content)["handle"]

    async def read(**request):
        result = await engine.call("read_result", {"handle": handle, **request})
        assert len(result.content) <= cap
        if not result.ok:
            assert result.error.reference is None
            return result.content
        assert strict_json(result.content) == result.value
        return result.value

    return content, read


async def all_pages(read, **request):
    pages = [await read(**request)]
    while "next_offset" in pages[-1]:
        pages.append(await read(**request, offset=pages[-1]["next_offset"]))
    return [page["result"] for page in pages]


def deep(value, depth):
    return {"level": depth, "inner": deep(value, depth - 1)} if depth else value


TEN_MEGABYTES = {
    "rows": (
        lambda: [
            {"id": n, "name": f"row {n}", "text": "x" * 200, "no": None} for n in range(41_000)
        ],
        "of 41000 items",
        ({"path": "[40999].name"}, "row 40999"),
    ),
    "keys": (
        lambda: {f"key{n}": f"{n:0>90}" for n in range(100_000)},
        "of 100000 keys",
        ({"offset": 99_999}, {"key99999": f"{99_999:0>90}"}),
    ),
    "text": (
        lambda: '北"\n' * 1_500_000 + "end",
        "of 4500003 characters",
        ({"offset": 4_500_000}, "end"),
    ),
    "deep": (
        lambda: deep(["x" * 1000] * 10_000 + ["last"], 150),
        "of 10001 items",
        ({"path": ".".join(["inner"] * 150) + "[-1]"}, "last"),
    ),
    "huge keys": (
        lambda: {"k" * 1_000_000 + str(n): n for n in range(10)},
        "of 1000001 characters",
        ({"path": "values(@)[9]"}, 9),
    ),
}


@pytest.mark.parametrize("shape", TEN_MEGABYTES)
async def test_ten_megabytes_reach_the_model_within_the_cap_and_can_be_read_back(shape):
    make, total, (request, expected) = TEN_MEGABYTES[shape]
    content, read = await kept(make(), 16_000)
    assert total in content
    assert (await read(**request))["result"] == expected
    assert (await read())["result"]


@pytest.mark.parametrize("cap", [300, 1000])
async def test_pages_add_up_to_the_whole(cap):
    text, keys = '北"\n\x00😀' * 300, {f"k{n}": [n] for n in range(200)}
    _, read = await kept(SHOP | {"text": text, "keys": keys}, cap)
    assert [o for page in await all_pages(read, path="orders") for o in page] == SHOP["orders"]
    assert "".join(await all_pages(read, path="text")) == text
    assert {k: v for page in await all_pages(read, path="keys") for k, v in page.items()} == keys


async def test_a_page_says_how_to_go_on():
    _, read = await kept(SHOP)
    assert await read(path="orders[*].id", offset=10, limit=2) == {
        "total_items": 300,
        "offset": 10,
        "next_offset": 12,
        "note": "For more, use offset=12.",
        "result": [10, 11],
    }


@pytest.mark.parametrize("cap", [200, 1000])
@pytest.mark.parametrize("key", ["plain", "odd key", "", "k" * 500], ids=len)
async def test_an_entry_larger_than_a_page_is_cut_and_names_its_path(key, cap):
    _, read = await kept({key: ["z" * 2000], "next": 1}, cap)
    page = await read()
    assert page["next_offset"] == 1
    for _ in range(2):
        page = await read(path=page["note"].partition("path=")[2])
    assert page["total_characters"] == 2000


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("orders[?price > `5`] | [:2].id", [6, 13]),
        ("orders[:1].{n: id, p: price}", [{"n": 0, "p": 0}]),
        ("orders[?price > `99`]", []),
        ("sum(orders[].price)", 897),
        ('城市."unit-price"', "Ärger"),
        ("""[城市][?"unit-price" == 'Ärger'] | length(@)""", 1),
    ],
)
async def test_selecting(path, expected):
    _, read = await kept(SHOP)
    assert (await read(path=path))["result"] == expected


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"path": "ordres[0]"}, 'no key "ordres" there. The keys are "orders", "城市" and "log".'),
        ({"path": "orders[*].prise"}, 'The keys are "price", "id" and "note".'),
        ({"path": "orders.id"}, "a list of 300 items"),
        ({"path": "orders[300]"}, "no item [300]"),
        ({"path": "城市.unit-price"}, "double quotes"),
        ({"path": "orders[::0]"}, "cannot be used"),
        ({"path": "(" * 900 + "log" + ")" * 900}, "cannot be used"),
        ({"path": "sum(log)"}, "sum() needs"),
        ({"path": "orders", "offset": 300}, "only 300 items"),
        ({"path": "orders[*]", "search": "a"}, "only keys and indexes"),
        ({"path": "|".join(["[@,@]"] * 40)}, "one list or object"),
        ({"path": "to_string(" * 40 + "@" + ")" * 40}, "not available"),
        ({"path": "join(log, orders[*].note)"}, "not available"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_request_that_cannot_work_says_why(request_, words):
    _, read = await kept(SHOP)
    assert words in await read(**request_)


async def test_a_misspelling_beside_good_fields_is_a_warning():
    _, read = await kept(SHOP)
    assert '"prise"' in (await read(path="orders[0].[id, prise]"))["warning"]


async def test_the_work_of_a_path_is_bounded():
    _, read = await kept(list(range(200_000)))
    assert "too much work" in await read(path=f"[{','.join('@' * 20)}][]")
    assert "too much work" in await read(path="reverse(" * 100 + "@" + ")" * 100)


async def test_search_gives_paths_that_can_be_read():
    _, read = await kept(SHOP)
    first, second = (await read(search="NEEDLE"))["result"]
    assert first == {"path": "log", "offset": 4940, "text": "x" * 60 + "Needle" + "y" * 60}
    assert second["text"].endswith("yneedle")
    for search, path in [("ärg", ""), ("unit-", "城市"), ("order 299", "orders"), (".*", "")]:
        found = (await read(search=search, path=path))["result"]
        assert len(found) == (search != ".*")
        for match in found:
            assert (await read(path=match["path"]))["result"] == match["value"]


@pytest.mark.parametrize("cap", [200, 1000])
async def test_matches_come_in_pages(cap):
    _, read = await kept(SHOP, cap)
    pages = await all_pages(read, search="order 1", path="orders")
    assert sum(map(len, pages)) == 111
    assert (await read(search="needle"))["total_matches"] == 2


async def test_a_handle_is_unknown_to_other_owners_and_after_it_expires():
    clock, ann = FakeClock(), Caller("ann")
    engine = engine_for([1, 2], Shape(max_items=1), clock=clock)
    request = {"handle": (await shown(engine, caller=ann))["handle"]}
    assert (await engine.call("read_result", request, ann)).ok
    refusals = [await engine.call("read_result", request, other) for other in (Caller("bob"), None)]
    refusals.append(await engine.call("read_result", {"handle": "res_1"}, ann))
    await clock.advance(Limits().kept_value_life + 1)
    refusals.append(await engine.call("read_result", request, ann))
    assert len({result.content for result in refusals}) == 1
    assert "unknown or has expired" in refusals[0].content


async def test_bytes_are_read_as_an_image_as_text_or_as_base64():
    engine = engine_for([PNG, "北京".encode(), b"\xff\xfe"])
    image, text, binary = [
        await engine.call("read_result", {"handle": each["handle"]}) for each in await shown(engine)
    ]
    assert image.images == (Image(PNG, "image/png"),)
    assert text.value["result"] == "北京"
    assert binary.value["encoding"] == "base64"
    assert b64decode(binary.value["result"]) == b"\xff\xfe"
