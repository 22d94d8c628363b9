"""Answer queries over HTTP from several processes that share one mapped .fv file.

    python examples/serve_vectors.py vectors.fv --workers 4
    curl 'http://127.0.0.1:8000/?word=paris&k=5'

It listens on this machine only. For public traffic, put `answer` behind a production server.
"""

import argparse
import json
import multiprocessing
import os
import signal
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import fastvec as fv

MAX_K = 1000


def answer(vectors: fv.Vectors, query: dict[str, str]) -> tuple[int, dict[str, object]]:
    """Return an HTTP status and a reply."""
    try:
        k = int(query.get("k", 10))
        if "word" not in query or not 1 <= k <= MAX_K:
            raise ValueError(f"ask for /?word=paris&k=10, with k from 1 to {MAX_K}")
        return 200, {"similar": vectors.most_similar(query["word"], k), "worker": os.getpid()}
    except KeyError as error:
        return 404, {"error": str(error)}
    except ValueError as error:
        return 400, {"error": str(error)}


def work(vectors: fv.Vectors, listener: socket.socket) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, reply = answer(vectors, dict(parse_qsl(urlsplit(self.path).query)))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    with ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listener
        server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vectors", help="a .fv file of word vectors")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    args = parser.parse_args()

    # multiprocessing sends these vectors as a reference to their file, so workers share its pages.
    vectors = fv.load(args.vectors)
    if not isinstance(vectors, fv.Vectors):
        parser.error(f"{args.vectors} holds a {type(vectors).__name__}, not vectors")
    context = multiprocessing.get_context("spawn")
    with socket.create_server(("127.0.0.1", args.port)) as listener:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for _ in range(args.workers):
                context.Process(target=work, args=(vectors, listener), daemon=True).start()
            print(f"serving on http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
            for worker in multiprocessing.active_children():
                worker.join()
        except KeyboardInterrupt:
            print("stopped")


if __name__ == "__main__":
    main()
