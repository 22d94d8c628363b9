"""The search service: as its own program, and its catalog under changes from several threads."""

import json
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest

import fastvec as fv
from tests.helpers import topic_lines

PROGRAM = Path(__file__).parents[2] / "examples/serve_search.py"
TEXTS = [" ".join(words) for words in topic_lines(60)]


@pytest.fixture(scope="module")
def model():
    return fv.Word2Vec(16, min_count=1, epochs=1, random_state=0).fit(TEXTS).vectors_


@pytest.fixture
def ask(tmp_path, model):
    """A function that sends a request to a service that this fixture starts."""

    def ask(method, path, body=None):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request(method, path, body and json.dumps(body))
        with connection.getresponse() as response:
            return response.status, json.load(response)

    model.save(tmp_path / "model.fv")
    rows = [f"{i:03},{text},{i % 2}" for i, text in enumerate(TEXTS)]
    (tmp_path / "texts.csv").write_text("\n".join(["id,text,label", *rows]))
    command = [sys.executable, PROGRAM, "texts.csv", "model.fv", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
            yield ask
        finally:
            process.terminate()
        assert process.wait(60) == 0


def test_the_service_searches_filters_changes_and_refuses(ask):
    def keys(more=""):
        status, found = ask("GET", f"/search?q={TEXTS[7].replace(' ', '+')}&k=99{more}")
        assert status == 200
        return [item["key"] for item in found]

    assert (keys()[0], len(keys())) == ("007", 60)
    assert sorted(keys("&label=0")) == [f"{i:03}" for i in range(0, 60, 2)]
    assert ask("PUT", "/items/007", {"text": TEXTS[7], "label": "0"}) == (200, {"stored": "007"})
    assert (keys("&label=0")[0], len(keys("&label=1"))) == ("007", 29)
    assert [ask("DELETE", "/items/007")[0] for _ in range(2)] == [200, 404]
    assert "007" not in keys()
    assert keys("&label=absent") == []
    for path in "/search", "/search?q=unheard", "/search?q=t0w0&k=0", "/search?q=t0w0&k=x":
        assert ask("GET", path)[0] == 400
    for body in None, [1], {"text": 1, "label": "0"}, {"text": "unheard", "label": "0"}:
        assert ask("PUT", "/items/new", body)[0] == 400
    assert ask("GET", "/other")[0] == 404
    assert len(keys()) == 59


def test_a_filter_stays_right_while_items_change(model):
    example = runpy.run_path(PROGRAM)
    items = {str(i): example["Item"](text, str(i % 2)) for i, text in enumerate(TEXTS)}
    catalog = example["Catalog"](model, dict(items))
    even = sorted(list(items)[::2])

    def replace_all():  # Each replacement reorders the keys, and keeps their number.
        for key in list(items) * 10:
            catalog.put(key, items[key])

    def search_often():
        for _ in range(300):
            assert sorted(item["key"] for item in catalog.search(TEXTS[0], 99, "0")) == even

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            for job in [pool.submit(work) for work in [replace_all, search_often] * 2]:
                job.result()
    finally:
        sys.setswitchinterval(interval)
