import pytest

from tests.support.cooks import write_meal


@pytest.fixture(scope="package")
def meals(tmp_path_factory):
    """Two meals by each of four cooks, of whom the first is contrary."""
    folder = tmp_path_factory.mktemp("meals")
    for number in range(8):
        cook, take = divmod(number, 2)
        write_meal(folder / f"c{cook}-{take}.mcap", number, f"cook{cook}", contrary=not cook)
    return folder


@pytest.fixture(autouse=True)
def private_cache(meals, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(meals / "cache"))
