import pytest

from tests.support.cli import worktop
from tests.support.results import DEADLINE_S, activity, free_endpoint, greet
from worktop.service import WorktopError, subscribe
from worktop.service.bus.keys import create_keys, read_key
from worktop.service.bus.results import Keyring, Publisher
from worktop.service.client import subscribe_beside
from worktop.service.config import ResultsConfig


@pytest.fixture
def keys(tmp_path):
    for name in ("daemon", "prompter", "stranger"):
        create_keys(tmp_path / name)
    return tmp_path


def secured(keys):
    return ResultsConfig(
        endpoint=free_endpoint(), secret_key=keys / "daemon.secret", client_keys=(keys / "prompter.public",)
    )


def test_only_a_listed_key_gets_results(keys):
    config = secured(keys)

    def connect(server, secret):
        server_key, secret_key = keys / f"{server}.public", keys / f"{secret}.secret"
        return subscribe(endpoint=config.endpoint, server_key=server_key, secret_key=secret_key)

    with (
        Publisher(config) as publisher,
        connect("daemon", "stranger") as unlisted,
        connect("stranger", "prompter") as misdirected,
        subscribe(endpoint=config.endpoint) as keyless,
        connect("daemon", "prompter") as listed,
        subscribe_beside(config, (), ["live"]) as owner,
    ):
        assert greet(publisher, listed).label == greet(publisher, owner).label == "cut"
        with pytest.raises(WorktopError, match="does not list this key"):
            unlisted.receive(DEADLINE_S)
        for _ in range(5):
            publisher.send(activity())
            assert keyless.receive(0.05) is None
            assert misdirected.receive(0.05) is None


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "192.0.2.1", "127.0.0.1.example"])
def test_another_address_is_refused_without_both_kinds_of_key(host, keys):
    for half in ({}, {"secret_key": keys / "daemon.secret"}, {"client_keys": (keys / "prompter.public",)}):
        with pytest.raises(WorktopError, match="worktop keys"):
            Keyring.of(ResultsConfig(endpoint=f"tcp://{host}:5570", **half))


@pytest.mark.parametrize(
    "endpoint", ["5570", "tcp://127.0.0.1", "tcp://127.0.0.1:99999", "udp://127.0.0.1:1"]
)
def test_a_misspelt_endpoint_is_explained(endpoint):
    with pytest.raises(WorktopError, match="tcp://HOST:PORT"):
        Keyring.of(ResultsConfig(endpoint=endpoint))


def test_key_files_are_told_apart_and_survive_an_editor(keys):
    with pytest.raises(WorktopError, match="is a secret key"):
        read_key(keys / "daemon.secret", "public")
    edited = keys / "edited"
    edited.write_text(f"\ufeff# the tablet\r\n{(keys / 'daemon.public').read_text().strip()} \r\n")
    assert read_key(edited, "public") == read_key(keys / "daemon.public", "public")
    for damaged in ("worktop-public-key-v1 short", f"worktop-public-key-v1 {'#' * 40}"):
        edited.write_text(damaged)
        with pytest.raises(WorktopError, match="not a key file"):
            read_key(edited, "public")


def test_the_command_makes_a_private_pair_and_overwrites_nothing(tmp_path):
    worktop("keys", tmp_path / "tablet")
    secret = tmp_path / "tablet.secret"
    before = secret.read_bytes()
    assert secret.stat().st_mode & 0o777 == 0o600
    assert "exists" in worktop("keys", tmp_path / "tablet", ok=False).stderr
    assert secret.read_bytes() == before
