import tempfile

import pytest


@pytest.fixture(autouse=True)
def runtime_root(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        monkeypatch.setenv("RUNTIME_DIRECTORY", root)
        yield root
