import contextlib

import pytest

import manyworlds


@contextlib.contextmanager
def raises(code, text=""):
    with pytest.raises(manyworlds.Error) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert text in str(caught.value)
