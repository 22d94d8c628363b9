"""Search a table of texts by meaning over HTTP, with a filter, while its rows change.

    python examples/serve_search.py reviews.jsonl MODEL
    curl 'http://127.0.0.1:8000/search?q=scary+zombies&k=3&label=positive'
    curl -X PUT http://127.0.0.1:8000/items/new -d '{"text": "A fine film", "label": "positive"}'
    curl -X DELETE http://127.0.0.1:8000/items/new

It listens on this machine only, and keeps changes in memory. For public traffic, put `Catalog`
behind a production server.
"""

import argparse
import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pandas as pd

import fastvec as fv

MAX_K = 1000
MAX_BODY_BYTES = 1 << 20


class Item(NamedTuple):
    text: str
    label: str


class Catalog:
    """Items by key, and an index of their texts. Any number of threads may use it.

    An index needs no lock of ours, but a mask does: it is in the order of `index.keys()`, which
    each change alters. A stale mask of the right length would silently allow the wrong items.
    The lock also keeps each result with its own text. Embedding needs none, and stays outside it.
    """

    def __init__(self, model: fv.Vectors, items: dict[str, Item], recall: float = 1.0) -> None:
        self._model = model
        self._items = items
        self._index = fv.Index(model.dim, recall=recall)
        self._index.add(items.keys(), model.embed([item.text for item in items.values()]))
        self._labels: np.ndarray | None = None  # in the order of the keys; None after a change
        self._lock = threading.Lock()

    def search(self, text: str, k: int, label: str | None = None) -> list[dict[str, Any]]:
        query = self._embed(text)
        with self._lock:
            found = self._index.search(query, k, among=self._mask(label))
            return [
                {"key": key, "score": score, **self._items[str(key)]._asdict()}
                for key, score in zip(found.keys[0], found.scores[0].tolist(), strict=False)
            ]

    def put(self, key: str, item: Item) -> None:
        vector = self._embed(item.text)
        with self._lock:
            self._index.add(key, vector)  # If this fails, nothing has changed.
            self._items[key] = item
            self._labels = None

    def delete(self, key: str) -> None:
        with self._lock:
            self._index.remove(key)
            del self._items[key]
            self._labels = None

    def _embed(self, text: str) -> np.ndarray:
        vector = self._model.embed([text])[0]
        if not vector.any():
            raise ValueError("the model knows no word of this text")
        return vector

    def _mask(self, label: str | None) -> np.ndarray | None:
        """Return which keys have a label. The caller holds the lock until the mask is used."""
        if label is None:
            return None
        if self._labels is None:
            self._labels = np.array([self._items[str(key)].label for key in self._index], object)
        return self._labels == label


def answer(catalog: Catalog, method: str, url: str, body: bytes) -> object:
    """Return the reply to a request. `KeyError` means 404, and `ValueError` means 400."""
    parts = urlsplit(url)
    folder, _, key = unquote(parts.path).removeprefix("/").partition("/")
    if (method, folder, key) == ("GET", "search", ""):
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        k = int(query.get("k", 10))
        if "q" not in query or not 1 <= k <= MAX_K:
            raise ValueError(f"ask for /search?q=text&k=10, with k from 1 to {MAX_K}")
        return catalog.search(query["q"], k, query.get("label"))
    if (method, folder) == ("PUT", "items") and key:
        match json.loads(body):
            case {"text": str(text), "label": str(label)}:
                catalog.put(key, Item(text, label))
                return {"stored": key}
        raise ValueError('send {"text": "...", "label": "..."}')
    if (method, folder) == ("DELETE", "items") and key:
        catalog.delete(key)
        return {"deleted": key}
    raise KeyError(parts.path)


def make_server(catalog: Catalog, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def reply(self) -> None:
            try:
                size = int(self.headers.get("Content-Length", 0))
                if not 0 <= size <= MAX_BODY_BYTES:
                    raise ValueError(f"a request may have at most {MAX_BODY_BYTES} bytes")
                status, data = 200, answer(catalog, self.command, self.path, self.rfile.read(size))
            except KeyError as error:
                status, data = 404, {"error": f"there is no {error.args[0]}"}
            except (ValueError, RecursionError) as error:  # Deeply nested JSON gives the second.
                status, data = 400, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(data).encode())

        do_GET = do_PUT = do_DELETE = reply

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def read_items(path: Path) -> dict[str, Item]:
    """Read the columns `text` and `label`. The keys are those in `id`, or else row numbers."""
    if path.suffix == ".csv":
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    else:
        table = pd.read_json(path, lines=True, dtype=False, encoding="utf-8-sig")
    if not {"text", "label"} <= set(table):
        raise ValueError(f"{path} needs the columns text and label; it has {list(table)}")
    keys = table.get("id", table.index)
    if keys.isna().any() or keys.astype(str).duplicated().any():
        raise ValueError(f"an id in {path} is missing or repeated")
    texts, labels = (table[name].astype(object).fillna("").astype(str) for name in Item._fields)
    return dict(zip(keys.astype(str), map(Item, texts, labels), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="CSV or JSON Lines with text, label and maybe id")
    parser.add_argument("model", help="a static model: a folder, a .fv file or hf://owner/name")
    parser.add_argument("--recall", type=float, default=1.0, help="such as 0.95 (default: exact)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    args = parser.parse_args()
    try:
        catalog = Catalog(fv.Vectors.load(args.model), read_items(args.table), args.recall)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    with make_server(catalog, args.port) as server:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            print(f"serving on http://127.0.0.1:{server.server_port}/", flush=True)
            server.serve_forever()
        except KeyboardInterrupt:
            print("stopped")


if __name__ == "__main__":
    main()
