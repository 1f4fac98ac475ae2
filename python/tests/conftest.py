import pytest

import manyworlds


@pytest.fixture
def host():
    with manyworlds.Host(seed=1) as host:
        yield host


@pytest.fixture
def main(host):
    return host.main()
