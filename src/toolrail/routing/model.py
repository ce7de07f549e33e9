"""A sentence-embedding model in ONNX form, from Hugging Face or a folder."""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped, unused-ignore]
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from tokenizers import Tokenizer, Truncation

from toolrail.core.errors import DefinitionError
from toolrail.routing.vector_cache import VectorCache

MOST_TOKENS = 256
QUERIES_KEPT = 1024
EXAMPLE = '"Xenova/all-MiniLM-L6-v2"'

Place = str | os.PathLike[str]


class Model:
    def __init__(self, source: Place, cache: Place | None) -> None:
        self._source = source
        self._remembered = lru_cache(QUERIES_KEPT)(self._vector)
        try:
            vocabulary = self._file("tokenizer.json")
            weights = self._file("onnx/model.onnx", "model.onnx")
            self._tokenizer = Tokenizer.from_file(vocabulary).compile()
            self._session = _session(weights)
            self._inputs = [each.name for each in self._session.get_inputs()]
            self._first_token = self._pools_by_first_token()
            self._vector("A trial, so that a model that does not fit fails now.")
        except Exception as error:
            raise DefinitionError(
                f"The embedding model {os.fspath(source)!r} cannot be loaded. It must be a folder, "
                f"or a name on Hugging Face such as {EXAMPLE}, with tokenizer.json and "
                f"onnx/model.onnx. The cause: {error}"
            ) from error
        identity = f"{_digest(weights)} {_digest(vocabulary)} {self._first_token} {MOST_TOKENS}"
        folder = Path(cache or Path(constants.HF_ASSETS_CACHE, "toolrail"))
        self._cache = VectorCache(folder.expanduser() / "vectors.db", identity)

    def __call__(self, texts: list[str]) -> list[Any]:
        """For requests, which are never written to disk."""
        return [self._remembered(text) for text in texts]

    def cached(self, texts: list[str]) -> list[Any]:
        """For tools, whose vectors outlast the process."""
        stored = self._cache.fetch(texts, lambda text: self._vector(text).tobytes())
        return [np.frombuffer(data, np.float32) for data in stored]

    def _vector(self, text: str) -> Any:
        # One text at a time: on a CPU, a batch's padding costs more than the batch saves.
        encoding = self._tokenizer.encode(text, padding=None, truncation=Truncation(MOST_TOKENS))
        ids = np.array([encoding.ids], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        output = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        if output.ndim == 2:
            output = output[0] if self._first_token else output.mean(axis=0)
        return output.astype(np.float32)

    def _pools_by_first_token(self) -> bool:
        try:
            settings = json.loads(self._file("1_Pooling/config.json").read_bytes())
        except FileNotFoundError:
            return False
        return bool(settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls")

    def _file(self, *names: str) -> Path:
        """The first of these that the model has."""
        folder = Path(self._source).expanduser()
        on_hub = isinstance(self._source, str) and not folder.is_dir()
        reason = ""
        for name in names:
            if on_hub:
                try:
                    return Path(hf_hub_download(str(self._source), name))
                except EntryNotFoundError as error:
                    reason = f" {error}"
            elif (folder / name).is_file():
                return folder / name
        raise FileNotFoundError(f"{names[0]} was not found.{reason}")


def _session(weights: Path) -> Any:
    options = onnxruntime.SessionOptions()
    # Idle threads would otherwise spin, and take CPU from the tools.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
