import pytest

from worktop.drivers.simulator import Meal


@pytest.fixture(scope="session")
def meal():
    return Meal(1)
