"""Serves the simulation on loopback: python3 -m simulation [--port N]."""

import argparse
import contextlib
import json
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from . import api, controls
from .account import Account
from .wire import Refusal, Reply, Request

MAX_BODY_BYTES = 1024 * 1024


class Handler(BaseHTTPRequestHandler):
    # The fault sweep sends thousands of requests, so connections stay open and nothing is delayed.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    account = Account()
    lock = threading.Lock()

    def answer(self) -> None:
        is_control = self.path.startswith("/_sim/")
        try:
            request = self.read_request()
            with self.lock:
                reply = (controls if is_control else api).answer(self.account, request)
        except Refusal as refusal:
            of_control = Reply({"error": refusal.message}, refusal.status)
            self.reply(of_control if is_control else api.refuse(refusal))
        else:
            self.reply(reply if isinstance(reply, Reply) else Reply(reply))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def read_request(self) -> Request:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            self.close_connection = True
            raise Refusal(413, "too_large", f"a body has at most {MAX_BODY_BYTES} bytes")
        url = urlsplit(self.path)
        return Request(
            method=self.command,
            path=url.path,
            query=parse_qs(url.query, keep_blank_values=True),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(length)),
        )

    def reply(self, reply: Reply) -> None:
        content = json.dumps(reply.body).encode()
        headers = {"Content-Type": "application/json", **reply.headers}
        lines = [
            f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}",
            f"Content-Length: {len(content)}",
            *(f"{name}: {value}" for name, value in headers.items()),
        ]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="the default is any free port")
    with ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        print(json.dumps({"url": url, **controls.info()}), flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
