import asyncio
import shutil
import sys
import threading
from pathlib import Path

import huggingface_hub.constants
import pytest

from tests.routing.support import large, made, names
from tests.support import until
from toolrail import DefinitionError, Engine
from toolrail.routing import Routing, vector_cache
from toolrail.routing.model import Model
from toolrail.routing.vector_cache import VectorCache

MODEL = "Xenova/all-MiniLM-L6-v2"
TOPICS = [("weather", "umbrella"), ("back", "cash"), ("telescope", "saturn")]


def by_topic(texts):
    return [[sum(word in text.lower() for word in topic) for topic in TOPICS] for text in texts]


@pytest.fixture(scope="module")
def folder():
    """The real model, which is downloaded once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        try:
            huggingface_hub.hf_hub_download(MODEL, "onnx/model.onnx")
            yield Path(huggingface_hub.hf_hub_download(MODEL, "tokenizer.json")).parent
        except OSError as error:
            pytest.skip(f"{MODEL} cannot be downloaded: {error}")


@pytest.mark.parametrize("by_name", [True, False])
def test_a_real_model_finds_by_meaning_and_by_words(folder, by_name, tmp_path):
    routing = {"embeddings": MODEL if by_name else folder, "cache": tmp_path}
    query = "Do I need an umbrella? Swap my bucks for kroner."
    assert large().search(query) == []
    engine = large(**routing)
    assert set(names(engine.search(query, 2))) == {"weather.get", "convert_currency"}
    assert names(engine.search("telescope_7", 1)) == ["telescope_7"]
    assert len(engine.search("\ud800 " + "long " * 10_000)) == 10


async def test_a_row_of_follow_ups_keeps_its_subject(folder, tmp_path):
    session = large(embeddings=folder, cache=tmp_path).session()
    requests = ["Do I need an umbrella in Oslo?", "and tomorrow?", "那上海呢", "and on Friday?"]
    assert (await session.select(requests)).names[1] == "weather.get"


def test_only_changed_tools_are_embedded_again(folder, tmp_path, monkeypatch):
    routing, same = Routing(embeddings=folder, cache=tmp_path), made("same", "Stays.")
    before = Engine([same, made("other", "Old.")], routing=routing)
    before.search("my private request")
    after = Engine([same, made("other", "New.")], routing=routing)
    embedded, real = [], Model._vector
    monkeypatch.setattr(
        Model, "_vector", lambda self, text: embedded.append(text) or real(self, text)
    )
    assert after.search("stays")[0].name == "same"
    assert [text.split(".")[:2] for text in embedded] == [["other", " New"]] * 2


def test_the_model_says_how_it_is_pooled(folder, tmp_path):
    (tmp_path / "model.onnx").symlink_to(folder / "onnx" / "model.onnx")
    shutil.copy(folder / "tokenizer.json", tmp_path)
    [mean] = Model(tmp_path, tmp_path).cached(["text"])
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    [first] = Model(tmp_path, tmp_path).cached(["text"])
    assert mean.shape == first.shape == (384,)
    assert (mean != first).any()


def test_the_cache_is_bounded_and_by_model(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_cache, "MOST_VECTORS", 2)
    cache = VectorCache(tmp_path / "v.db", "one")
    cache.fetch(["a", "b", "c"], str.encode)
    assert cache.fetch(["a", "b", "c"], lambda _: b"new") == [b"new", b"b", b"c"]
    assert VectorCache(tmp_path / "v.db", "two").fetch(["c"], lambda _: b"new") == [b"new"]


@pytest.mark.parametrize("name", ["junk", "junk/v.db"])
def test_a_cache_that_cannot_be_used_costs_only_time(name, tmp_path, caplog):
    (tmp_path / "junk").write_text("not a database" * 100)
    assert VectorCache(tmp_path / name, "model").fetch(["a"], str.encode) == [b"a"]
    assert len(caplog.records) == 1


def test_scopes_hold_with_embeddings():
    engine = large(embeddings=by_topic)
    assert names(engine.search("cash", 1)) == ["refund_order"]
    assert "refund_order" not in names(engine.session().search("cash and refunds", 100))
    hidden = Engine([made("a", scopes={"s"})], routing=Routing(embeddings=by_topic))
    assert hidden.session().search("a") == []
    assert Engine([], routing=Routing(embeddings=by_topic)).search("a") == []


async def test_the_loop_goes_on_while_a_model_runs():
    started, released = threading.Event(), threading.Event()

    def slow(texts):
        started.set()
        assert released.wait(30)
        return by_topic(texts)

    selecting = asyncio.create_task(large(embeddings=slow).session().select("umbrella"))
    await until(started.is_set)
    assert not selecting.done()
    released.set()
    assert (await selecting).names[1] == "weather.get"


@pytest.mark.parametrize("fault", [lambda texts: 1 / 0, lambda texts: [[1.0]], lambda texts: None])
def test_an_outage_of_the_embedder_leaves_search_by_words(fault, caplog):
    embed = [fault]
    engine = large(embeddings=lambda texts: embed[0](texts))
    assert names(engine.search("money or umbrella")) == ["convert_currency"]
    assert "by words alone" in caplog.text
    embed[0] = by_topic
    assert engine.search("umbrella")[0].name == "weather.get"


def test_mistakes_raise_when_the_engine_is_made(tmp_path, monkeypatch):
    async def later(texts): ...

    with pytest.raises(DefinitionError, match="plain function"):
        large(embeddings=later)
    with pytest.raises(DefinitionError, match=r"tokenizer\.json was not found"):
        large(embeddings=tmp_path)
    monkeypatch.delitem(sys.modules, "toolrail.routing.model")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(DefinitionError, match=r"toolrail\[embeddings\]"):
        large(embeddings=MODEL)
