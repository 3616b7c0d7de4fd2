"""Why a call failed: a stable code for programs, and a message that names the cause."""


class AgoraError(Exception):
    """The base of this package's errors."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"

    @property
    def transient(self) -> bool:
        """Whether the same call may succeed later."""
        return False


class InvalidError(AgoraError, ValueError):
    """A record, draft, key, proof or argument is at fault. `code` is the relay's for that fault."""


class RefusedError(AgoraError):
    """The server said no."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        status: int = 0,
        retry_after: float | None = None,
        reason: str | None = None,
    ) -> None:
        # The words are a stranger's, and end up in terminals and logs.
        super().__init__(printable(code[:64]), printable(message[:2000]))
        self.status = status
        self.retry_after = retry_after
        """The seconds for which the server asks to be left alone."""
        self.reason = reason
        """With `record_gone`: why."""

    @property
    def transient(self) -> bool:
        return self.status in (408, 429) or self.status >= 500


class UnreachableError(AgoraError):
    """No answer came. The server may have acted on the request all the same."""

    @property
    def transient(self) -> bool:
        return True


class BadAnswerError(AgoraError):
    """The answer is `garbled`, or fails the check that `code` names."""


def garbled(problem: str) -> BadAnswerError:
    return BadAnswerError("garbled", f"the answer is not in the protocol's form: {problem}")


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    """Somebody's text as a message may show it: escaped and short."""
    return repr(text) if len(text) <= 80 else f"{text[:80]!r}…"
