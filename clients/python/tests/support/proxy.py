"""A proxy in front of a real server, for injecting faults."""

import http.client
import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


@dataclass
class Answer:
    status: int
    chunks: Iterable[bytes] = ()
    headers: dict[str, str] = field(default_factory=dict)


class Proxy(ThreadingHTTPServer):
    """A fault gets a request and the function that forwards it. It returns None to hang up."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self._upstream = upstream.removeprefix("http://")
        self._faults = {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def inject(self, in_path, *faults):
        """Each fault meets one of the next requests that have `in_path`."""
        self._faults[in_path] = deque(faults)

    def sent_to(self, in_path):
        return [request for request in self.requests if in_path in request.path]

    def answer(self, request):
        self.requests.append(request)
        for in_path, faults in self._faults.items():
            if faults and in_path in request.path:
                return faults.popleft()(request, self._forward)
        return self._forward(request)

    def close(self):
        self.shutdown()
        self.server_close()

    def _forward(self, request):
        with closing(http.client.HTTPConnection(self._upstream)) as connection:
            headers = request.headers | {"connection": "close"}
            connection.request(request.method, request.path, request.body or None, headers)
            response = connection.getresponse()
            kind = {"content-type": response.getheader("content-type", "")}
            if "event-stream" not in kind["content-type"]:
                return Answer(response.status, [response.read()], kind)
            # From here on the response owns the socket.
            return Answer(response.status, _lines(response), kind)


def _lines(response):
    with response:
        yield from response


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        with suppress(OSError, http.client.HTTPException):
            if answer := self.server.answer(Request(self.command, self.path, headers, body)):
                self.send_response(answer.status)
                for header in answer.headers.items():
                    self.send_header(*header)
                self.end_headers()
                for chunk in answer.chunks:
                    self.wfile.write(chunk)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def passing(request, forward):
    return forward(request)


def lose_request(request, forward):
    return None


def lose_answer(request, forward):
    forward(request)


def answering(status, body=b"<html>Bad Gateway</html>", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda request, forward: Answer(status, [body], headers)


def rewriting(change):
    """`change` takes the answer's chunks, and gives others. A stream's chunks are its lines."""

    def fault(request, forward):
        answer = forward(request)
        return Answer(answer.status, change(answer.chunks), answer.headers)

    return fault


def editing(change):
    """`change` alters the answer's JSON in place."""

    def edit(chunks):
        change(value := json.loads(b"".join(chunks)))
        return [json.dumps(value, separators=(",", ":"), sort_keys=True).encode()]

    return rewriting(edit)


def replacing_in_path(old, new):
    def fault(request, forward):
        assert old in request.path
        path = request.path.replace(old, new)
        return forward(Request(request.method, path, request.headers, request.body))

    return fault
