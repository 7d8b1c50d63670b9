import pytest


@pytest.fixture
def file(tmp_path):
    def write(contents):
        (tmp_path / "data").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tmp_path / "data"

    return write
