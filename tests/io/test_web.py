"""Reading over HTTP, from a server on the loopback address."""

import base64
import contextlib
import gzip
import http.server
import io
import threading
import time
import traceback
import zipfile
from types import SimpleNamespace

import pytest

import fastvec as fv
from fastvec.cli import main
from fastvec.io import paths, web

TEXT = b"cat 1 0.5\ndog 0.25 2\n"
EXPECTED = fv.Vectors(["cat", "dog"], [[1, 0.5], [0.25, 2]])
READERS = {
    "vectors": lambda url: fv.load(url) == EXPECTED,
    "corpus": lambda url: fv.Corpus(url).n_tokens == 6,
}


@pytest.fixture(params=READERS)
def reads(request):
    """A function that says whether a reader finds `TEXT` at a URL."""
    return READERS[request.param]


@pytest.fixture
def server(monkeypatch):
    """A server that logs its `requests`, and has `answer(handler)` reply to each."""
    for name in "http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    state = SimpleNamespace(requests=[], answer=lambda handler: send(handler, TEXT))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(SimpleNamespace(path=self.path, headers=self.headers))
            state.answer(self)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{running.server_port}"
        yield state
        running.shutdown()


def send(handler, *pieces, status=200, pause=0.0, headers=()):
    handler.send_response(status)
    for name, value in ({"Content-Length": sum(map(len, pieces))} | dict(headers)).items():
        if value is not None:
            handler.send_header(name, str(value))
    handler.end_headers()
    for piece in pieces:
        handler.wfile.write(piece)
        time.sleep(pause)


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_a_steady_body_may_take_longer_than_a_stall(server, reads, monkeypatch):
    monkeypatch.setattr(paths, "STALL_SECONDS", 0.5)
    server.answer = lambda handler: send(handler, *(bytes([b]) for b in TEXT), pause=0.04)
    assert reads(server.url)


@pytest.mark.parametrize("sends_headers", [False, True])
def test_a_stall_times_out(server, reads, monkeypatch, sends_headers):
    monkeypatch.setattr(paths, "STALL_SECONDS", 0.05)
    finished = threading.Event()

    def stall(handler):
        if sends_headers:
            send(handler, TEXT[:5], headers={"Content-Length": len(TEXT)})
        finished.wait(10)

    server.answer = stall
    with pytest.raises(TimeoutError, match=r"/v\.txt: .*nothing came for 0\.05 seconds"):
        reads(f"{server.url}/v.txt")
    finished.set()


@pytest.mark.parametrize("prefix", ["", "zip://a::"])
@pytest.mark.parametrize(
    ("status", "kind"),
    [(401, PermissionError), (404, FileNotFoundError), (429, OSError), (503, OSError)],
)
def test_a_status_is_named_and_a_token_is_not(server, reads, prefix, status, kind):
    server.answer = lambda handler: send(handler, b"<html>no</html>", status=status)
    with pytest.raises(OSError, match=f"v.txt: the server answered {status} [A-Z]") as caught:
        reads(f"{prefix}{server.url}/v.txt?token=secret")
    assert caught.type is kind
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (TEXT[:10], {"Content-Length": len(TEXT)}),
        (b"a\r\n" + TEXT[:10] + b"\r\n", {"Content-Length": None, "Transfer-Encoding": "chunked"}),
    ],
)
def test_a_body_that_ends_early_is_an_error(server, reads, body, headers):
    server.answer = lambda handler: send(handler, body, headers=headers)
    with pytest.raises(ConnectionError, match="cut short"):
        reads(server.url)


def test_the_proxy_of_the_environment_is_used(server, reads, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    assert reads(f"{server.url}/v.txt")
    assert server.requests[0].path == f"{server.url}/v.txt"  # Only a proxy is sent a whole URL.


@pytest.mark.parametrize(
    ("typed", "sent"),
    [("/a%2Fb/%7Ev?sig=a%2Fb%3D&x=1+2", None), ("/my é.txt#top", "/my%20%C3%A9.txt")],
)
def test_a_url_is_sent_as_it_is_spelled(server, reads, typed, sent):
    assert reads(server.url + typed)
    assert [request.path for request in server.requests] == [sent or typed]


def test_a_query_does_not_hide_the_suffix(server):
    server.answer = lambda handler: send(handler, b'{"text": "a b"}\n')
    url = f"{server.url}/d.jsonl?download=true"
    assert fv.Corpus(url, field="text").n_tokens == 2
    with pytest.raises(ValueError, match="field="):
        fv.Corpus(url)


@pytest.mark.parametrize(
    ("prefix", "body"),
    [
        ("", gzip.compress(TEXT)),
        ("", gzip.compress(gzip.compress(TEXT))),
        ("", zipped(a=TEXT)),
        ("zip://b::", zipped(a=b"other", b=TEXT)),
        ("zip://b*::", zipped(a=b"other", big=TEXT)),
    ],
    ids=["gzip", "gzip twice", "zip", "member", "glob"],
)
def test_one_request_is_enough_however_the_bytes_arrive(server, reads, prefix, body):
    server.answer = lambda handler: send(handler, body[:2], body[2:], pause=0.02)
    assert reads(f"{prefix}{server.url}/file")
    assert len(server.requests) == 1


def test_a_member_of_a_large_zip_is_read_by_ranges(server, monkeypatch):
    monkeypatch.setattr(web, "MIN_RANGED_BYTES", 1000)
    body = zipped(a=bytes(200_000), b=TEXT, c=bytes(200_000))
    starts = []

    def send_range(handler):
        starts.append(int(handler.headers.get("Range", "bytes=0-")[6:-1]))
        status = 206 if "Range" in handler.headers else 200
        with contextlib.suppress(ConnectionError):
            send(handler, body[starts[-1] :], status=status, headers={"Accept-Ranges": "bytes"})

    server.answer = send_range
    assert fv.load(f"zip://b::{server.url}") == EXPECTED
    assert zipfile.ZipFile(io.BytesIO(body)).getinfo("b").header_offset in starts


def test_credentials_reach_the_server_and_no_redirect(server):
    def redirect_once(handler):
        if handler.path == "/first":
            send(handler, status=302, headers={"Location": "/second"})
        else:
            send(handler, TEXT)

    server.answer = redirect_once
    url = server.url.replace("//", "//ann:p%40ss@") + "/first"
    assert fv.load(url, storage_options={"X-Key": "k"}) == EXPECTED
    first, second = (request.headers for request in server.requests)
    assert first["Authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()
    assert first["X-Key"] == "k"
    assert (second["Authorization"], second["X-Key"]) == (None, None)


def test_a_cached_url_is_sent_as_it_is_spelled(server):
    assert fv.load(f"simplecache::{server.url}/v.txt?sig=a%2Fb") == EXPECTED
    assert {request.path for request in server.requests} == {"/v.txt?sig=a%2Fb"}


BAD_BODIES = {
    "v.txt": b"cat 1 0.5\ndog 2\n\xff\xfe 1 2 3\n",
    "v.csv": b'a,b\n1,"2\n',
    "v.gz": gzip.compress(TEXT)[:-9],
    "v.zip": zipped(a=b"\xff", b=b"\xff"),
    "v.parquet": b"PAR1\x15 cut short",
    "v.jsonl": b'{"text": "a"}\n{',
}
BAD_READS = [
    fv.load,
    fv.Word2Vec.load,
    fv.Corpus,
    lambda url: fv.Corpus(url, field="words"),
    lambda url: fv.evaluate.similarity(EXPECTED, url),
    lambda url: fv.evaluate.analogies(EXPECTED, url, columns=["a", "b", "c", "d"]),
]


def with_secrets(url):
    return url.replace("://", "://ann:secret@") + "?token=secret"


def assert_keeps_secrets(read, url):
    """Check that reading fails, and that nothing in the traceback has the word "secret"."""
    with pytest.raises((OSError, ValueError)) as caught:
        read(url)
    messages = "".join(traceback.format_exception(caught.value, limit=0))
    assert "secret" not in messages
    return messages


@pytest.mark.parametrize("name", BAD_BODIES)
def test_no_reader_shows_a_password_or_a_token(server, name, capsys):
    server.answer = lambda handler: send(handler, BAD_BODIES[name])
    url = with_secrets(f"{server.url}/{name}")
    for read in BAD_READS:
        assert f"{server.url}/{name}" in assert_keeps_secrets(read, url)
    for command in ["info", url], ["reduce", url, "-o", "-", "--array", "x"]:
        assert main(command) == 1
        assert "secret" not in capsys.readouterr().err


@pytest.mark.parametrize("status", [404, 503])
def test_errors_of_fsspec_lose_their_secrets_too(server, status):
    server.answer = lambda handler: send(handler, b"no", status=status)
    for url in f"simplecache::{with_secrets(server.url + '/v')}", "memory://absent?token=secret":
        for read in BAD_READS:
            assert_keeps_secrets(read, url)


def test_a_warning_shows_no_token(server):
    server.answer = lambda handler: send(handler, TEXT + TEXT)
    with pytest.warns(UserWarning, match=f"^{server.url}/v repeats"):
        fv.load(with_secrets(f"{server.url}/v"))
