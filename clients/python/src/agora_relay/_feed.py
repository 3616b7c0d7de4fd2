"""What a stream and an inbox share: a connection of their own, which any thread can end."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from ._errors import AgoraError
from ._http import Transport


class Feed:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport.twin()
        self._closed = threading.Event()
        self._is_reading = False

    def __iter__(self) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the iteration. Another thread may call it."""
        self._closed.set()
        self._transport.hang_up()
        if not self._is_reading:
            self._transport.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Meanwhile `close` only wakes the reader, since its socket is in use."""
        self._is_reading = True
        try:
            yield
        except AgoraError:
            self._closed.set()
            raise
        finally:
            self._is_reading = False
            if self._closed.is_set():
                self._transport.close()
