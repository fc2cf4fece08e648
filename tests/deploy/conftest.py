import pytest

from tests.support.deployment import generate_env_file, read_compose_services
from tests.support.fixtures import postgres

__all__ = ["postgres"]


@pytest.fixture(scope="session")
def secrets(tmp_path_factory):
    return generate_env_file(tmp_path_factory.mktemp("env"))


@pytest.fixture(scope="session")
def compose(secrets):
    """The services of docker-compose.yml, as a new user gets them."""
    return read_compose_services(secrets)
