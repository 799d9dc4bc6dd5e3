import pytest

from tests.support.two_utensils import save_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model") / "kitchen.model")


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    """It has other names for the activities, and looks ahead."""
    return save_model(
        tmp_path_factory.mktemp("model") / "other.model", names=("chop", "mix"), look_ahead_s=0.5
    )
