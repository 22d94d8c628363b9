"""The example that goes from raw text to a map, and the service, each as its own program."""

import json
import re
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

import fastvec as fv

EXAMPLES = Path(__file__).parents[2] / "examples"


def command(name, *arguments):
    return [sys.executable, EXAMPLES / name, *map(str, arguments)]


def output(name, *arguments):
    return subprocess.check_output(command(name, *arguments), encoding="utf-8", timeout=120)


def test_chinese_is_segmented_and_mapped(tmp_path, rng):
    words = ["爸爸", "妈妈", "儿子", "女儿", "酒店", "喜欢", "因为", "非常"]
    lines = ["的".join(rng.choice(words, 10)) + "。" for _ in range(100)]
    (tmp_path / "raw.txt").write_text("\n".join(lines), "gb18030")
    (tmp_path / "questions.txt").write_text(" ".join(words[:4]), "utf-8")
    options = ["--encoding", "gb18030", "--questions", tmp_path / "questions.txt"]
    printed = output("map_chinese.py", tmp_path / "raw.txt", *options, "-o", tmp_path / "map.html")
    assert printed.startswith("9 vectors from 1,900 words")
    assert set(re.search("爸爸 : 妈妈 :: 儿子 : (.*)", printed)[1].split()) < {*words[3:], "的"}
    assert re.search("all, among 9 keys .*/1 +100%", printed)
    assert (tmp_path / "map.html").exists()


@pytest.fixture
def vectors(rng):
    """Enough of them that their file is mapped, and not read."""
    return fv.Vectors([f"w{i}" for i in range(3000)], rng.standard_normal((3000, 32)))


@pytest.fixture
def service(tmp_path, vectors):
    """The process, and a function that asks it a question."""

    def ask(query):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("GET", f"/?{query}")
        with connection.getresponse() as response:
            return response.status, json.load(response)

    vectors.save(tmp_path / "v.fv")
    arguments = command("serve_vectors.py", tmp_path / "v.fv", "--port", 0)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r":(\d+)/", process.stdout.readline())[1])
            yield process, ask
        finally:
            process.terminate()


def test_the_service_answers_and_refuses(service, vectors):
    _, ask = service
    status, reply = ask("word=w1&k=3")
    assert (status, [*map(tuple, reply["similar"])]) == (200, vectors.most_similar("w1", 3))
    assert ask("word=absent")[0] == 404
    assert [ask(query)[0] for query in ("", "word=w1&k=0", "word=w1&k=x")] == [400] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_each_worker_maps_the_file_and_ends_with_the_service(service, tmp_path):
    process, ask = service
    workers, deadline = set(), time.monotonic() + 60
    while len(workers) < 2:
        assert time.monotonic() < deadline
        workers.add(Path("/proc", str(ask("word=w1")[1]["worker"])))
    for worker in workers:
        assert str(tmp_path / "v.fv") in (worker / "maps").read_text()
    process.terminate()
    assert process.wait(60) == 0
    assert not any(worker.exists() for worker in workers)
