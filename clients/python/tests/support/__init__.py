from contextlib import contextmanager

import pytest

from agora_relay import AgoraError


@contextmanager
def failing(kind: type[AgoraError], code, match=None):
    with pytest.raises(kind, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value
