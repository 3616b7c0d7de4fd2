"""Requests to one server, with every failure sorted into this package's errors."""

import ipaddress
import json
import logging
import math
import random
import re
import socket
import ssl
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import httpx

from ._errors import AgoraError, InvalidError, RefusedError, UnreachableError, garbled, printable

log = logging.getLogger("agora_relay")

Parameters = Mapping[str, list[str]]
T = TypeVar("T")

# Twice what a relay puts on a page. Values in memory can take thirty times their text.
MAX_ANSWER_BYTES = 4 << 20
_MAX_REFUSAL_BYTES = 64 << 10
_CONNECT_SECONDS = 10.0
_ANSWER_SECONDS = 300.0
# Less than the servers' patience, so that no request meets a connection that is closing.
_IDLE_SECONDS = 4.0
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_DEMANDED_PAUSE = 0.1, 5.0, 60.0


class Backoff:
    """The pauses between up to `attempts` tries of one thing."""

    def __init__(self, attempts: float) -> None:
        self._attempts = attempts
        self.failures = 0

    def goes_on_after(self, error: AgoraError) -> bool:
        return error.transient and self.failures + 1 < self._attempts

    def pause_after(self, error: AgoraError) -> float:
        """The seconds to wait. Raises `error` if it was the last try, or another cannot help."""
        if not self.goes_on_after(error):
            raise error
        self.failures += 1
        pause = min(_FIRST_PAUSE * 2.0 ** min(self.failures - 1, 16), _LONGEST_PAUSE)
        if isinstance(error, RefusedError) and error.retry_after:
            pause = min(error.retry_after, _LONGEST_DEMANDED_PAUSE)
        # One warning for each outage. The jitter keeps clients from all coming back at once.
        log.log(logging.WARNING if self.failures == 1 else logging.DEBUG, "%s; trying again", error)
        return pause * random.uniform(1, 1.25)


def retrying(attempts: float, attempt: Callable[[], T], deadline: float = math.inf) -> T:
    """Repeats `attempt`, which must be safe to repeat, while its failure may pass."""
    backoff = Backoff(attempts)
    while True:
        try:
            return attempt()
        except AgoraError as error:
            pause = backoff.pause_after(error)
            if time.monotonic() + pause > deadline:
                raise
            time.sleep(pause)


class Transport:
    def __init__(self, url: str, what: str, timeout: float, tls: ssl.SSLContext | None) -> None:
        self.url = _read_url(url, what)
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            message = f"timeout is a finite number of seconds above 0, not {timeout!r:.80}"
            raise InvalidError("invalid_argument", message)
        self.name = f"the {what} at {self.url.scheme}://{self.url.netloc.decode()}"
        self.timeout = timeout
        self._settings = (url, what, timeout, tls)
        self._newest_socket: socket.socket | None = None
        self._has_hung_up = False
        self._http = httpx.Client(
            base_url=self.url,
            verify=tls or _default_tls(),
            # Without compression, the limit on an answer's size bounds its memory.
            headers={"accept-encoding": "identity", "user-agent": "agora-relay-python"},
            limits=httpx.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS),
            # A proxy that the environment names cannot reach this machine's loopback.
            trust_env=not _is_loopback(self.url),
        )
        # So that `Client(url).publish(record)` leaves no socket open.
        self.close = weakref.finalize(self, self._http.close)

    def twin(self) -> "Transport":
        """The same, with connections of its own."""
        return Transport(*self._settings)

    def hang_up(self) -> None:
        """Wakes the one thread that uses this transport, and fails its later connections."""
        self._has_hung_up = True
        if self._newest_socket:
            with suppress(OSError):
                # The plain method, since that of TLS drops its state under the reader.
                socket.socket.shutdown(self._newest_socket, socket.SHUT_RDWR)

    def _trace(self, step: str, details: Mapping[str, Any]) -> None:
        if step.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._newest_socket = details["return_value"].get_extra_info("socket")
            if self._has_hung_up:
                self.hang_up()

    def send(
        self,
        method: str,
        path: str,
        *,
        parameters: Parameters | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: float | None = None,
    ) -> httpx.Response:
        """One try. The caller reads or closes the answer, whose status is a success."""
        silence = timeout or self.timeout
        try:
            request = self._http.build_request(
                method,
                path,
                params=parameters,
                headers=headers,
                content=body,
                timeout=httpx.Timeout(silence, connect=min(silence, _CONNECT_SECONDS)),
                extensions={"trace": self._trace},
            )
        except httpx.InvalidURL as error:
            raise InvalidError("invalid_query", str(error)) from None
        with self._reaching():
            response = self._http.send(request, stream=True)
        if not response.is_success:
            raise self._refusal(response)
        return response

    def chunks(self, response: httpx.Response) -> Iterator[bytes]:
        with self._reaching():
            yield from response.iter_raw()

    def read(self, response: httpx.Response, most_bytes: int = MAX_ANSWER_BYTES) -> bytes:
        body, deadline = bytearray(), time.monotonic() + _ANSWER_SECONDS
        with closing(response):
            for chunk in self.chunks(response):
                body += chunk
                if len(body) > most_bytes:
                    raise garbled(f"it is larger than {most_bytes} bytes")
                if time.monotonic() > deadline:
                    raise self.unreachable(f"its answer took over {_ANSWER_SECONDS:.0f} seconds")
        return bytes(body)

    def unreachable(self, cause: str) -> UnreachableError:
        return UnreachableError("unreachable", f"no answer from {self.name}: {cause}")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise self.unreachable(printable(str(error)[:300]) or type(error).__name__) from None

    def _refusal(self, response: httpx.Response) -> RefusedError:
        status, wait = response.status_code, response.headers.get("retry-after", "")
        body = None
        with suppress(AgoraError, ValueError, RecursionError):
            body = json.loads(self.read(response, _MAX_REFUSAL_BYTES))
        if not (isinstance(body, dict) and isinstance(body.get("error"), str)):
            moved = response.headers.get("location")
            cause = f"a redirect to {moved}" if moved else "something else, such as a proxy"
            body = {"error": f"HTTP {status}", "message": f"in place of {self.name} came {cause}"}
        error = refusal(status, {"message": f"{self.name} refused", **body})
        error.retry_after = float(wait) if re.fullmatch("[0-9]{1,9}", wait) else None
        return error


def refusal(status: int, body: Mapping[str, Any]) -> RefusedError:
    reason = body.get("reason")
    return RefusedError(
        body["error"],
        str(body.get("message", "")),
        status=status,
        reason=reason if isinstance(reason, str) else None,
    )


def read_token(token: str) -> str:
    """A token as a file gives it. No error shows it."""
    token = token.removeprefix("\ufeff").strip()
    if not re.fullmatch("[!-~]+", token):
        raise InvalidError("invalid_argument", "a token is one word of printable ASCII")
    return token


def _read_url(text: str, what: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        has_extras = url.userinfo or url.query or url.fragment
        if url.scheme in ("http", "https") and url.host and not has_extras:
            return url
    message = f"the {what}'s URL starts with http:// or https://, and has no password or query"
    raise InvalidError("invalid_argument", message)


@cache
def _default_tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"
