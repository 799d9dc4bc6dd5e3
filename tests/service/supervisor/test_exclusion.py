import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.supervision import Puppets
from tests.support.waiting import until
from worktop.models.errors import WorktopError
from worktop.service.config import Config
from worktop.service.supervisor import claims, runtime
from worktop.service.supervisor.claims import claim_devices
from worktop.service.supervisor.status import running_daemons


def test_a_kitchens_directory_is_private_exclusive_and_starts_empty(runtime_root):
    Path(runtime_root, "home").mkdir(mode=0o755)
    Path(runtime_root, "home", "last-good.model").touch()
    with runtime.kitchen_directory("home") as directory:
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert not list(directory.iterdir())
        with pytest.raises(WorktopError, match="already running"), runtime.kitchen_directory("home"):
            pass
        assert directory.exists()


def test_a_root_that_others_can_write_to_is_neither_used_nor_believed(runtime_root):
    Path(runtime_root).chmod(0o777)
    with pytest.raises(WorktopError, match="this user's alone"), runtime.kitchen_directory("home"):
        pass
    assert Path(runtime_root) not in runtime.searched_roots()


def test_a_long_temporary_path_still_fits_a_socket(tmp_path, monkeypatch):
    deep = tmp_path / ("deep" * 30)
    deep.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    with Puppets(tmp_path, {}) as daemon:
        assert daemon.running("fusion")


def test_status_finds_the_systemd_service_and_ps_shows_no_password(tmp_path, monkeypatch, runtime_root):
    camera = {"source": f"rtsp://me:secret@{tmp_path.name}.invalid"}
    with Puppets(
        tmp_path, {}, private=False, name="by-systemd", camera=camera, metrics={"enabled": False}
    ) as daemon:
        monkeypatch.delenv("RUNTIME_DIRECTORY")
        monkeypatch.setattr(runtime, "SYSTEM_ROOT", Path(runtime_root))
        assert list(running_daemons("by-systemd")) == [daemon.directory]
        assert b"secret" not in Path(f"/proc/{daemon.running('fusion').pid}/cmdline").read_bytes()


def test_one_device_under_two_names_is_claimed_once(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "port")
    first = Config(name="one", utensils={"knife": 1}, receiver={"port": str(tmp_path / "port")})
    second = Config(name="two", utensils={"spoon": 2}, receiver={"port": str(tmp_path / "link")})
    with (
        claim_devices(first),
        pytest.raises(WorktopError, match="using this receiver"),
        claim_devices(second),
    ):
        pass
    with claim_devices(second):
        pass


@pytest.mark.parametrize("order", [1, -1])
def test_a_discovered_receiver_clashes_with_a_named_one(tmp_path, monkeypatch, order):
    port = str(tmp_path / "ttyACM0")
    monkeypatch.setattr(claims, "comports", lambda: [SimpleNamespace(device=port)])
    monkeypatch.setattr(claims, "_ANY_RECEIVER", f"auto in {tmp_path}")
    first, second = [Config(utensils={"knife": 1}, receiver={"port": name}) for name in ("auto", port)][
        ::order
    ]
    with (
        claim_devices(first),
        pytest.raises(WorktopError, match="using this receiver"),
        claim_devices(second),
    ):
        pass


def test_a_claim_follows_a_link_that_appears_later(tmp_path):
    by_link, by_port = (Config(camera={"source": str(tmp_path / name)}) for name in ("link", "video0"))

    def refused(config):
        try:
            with claim_devices(config):
                return False
        except WorktopError:
            return True

    with claim_devices(by_link):
        (tmp_path / "link").symlink_to(tmp_path / "video0")
        assert refused(by_link)
        until(lambda: refused(by_port))
        (tmp_path / "link").unlink()
        until(lambda: not refused(by_port))
