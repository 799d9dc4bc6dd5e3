import logging
import os
import signal
import time

import pytest

from tests.support.supervision import Puppets, alive
from tests.support.waiting import until
from worktop.models.errors import WorktopError
from worktop.service.supervisor.logs import BURST_LINES


def test_repeated_crashes_back_off_show_their_last_words_and_are_never_given_up(tmp_path):
    with Puppets(tmp_path, {"camera": "abort"}, supervisor={"backoff_s": 0.2}) as daemon:
        until(lambda: daemon["camera"].restarts >= 4)
        assert daemon["camera"].last_error == "camera was killed by SIGABRT"
        assert any("std::runtime_error" in line for line in daemon["camera"].last_lines)
        daemon.play("camera", "work")
        daemon.running("camera")
        assert daemon["fusion"].restarts == 0


def test_a_frozen_process_is_reaped_before_its_replacement_starts(tmp_path):
    with Puppets(tmp_path, {"camera": "work"}, supervisor={"stall_s": 0.5}) as daemon:
        frozen = daemon.running("camera").pid
        os.kill(frozen, signal.SIGSTOP)
        until(lambda: daemon["camera"].pid not in (frozen, None))
        with pytest.raises(ProcessLookupError):
            os.kill(frozen, 0)
        assert "no progress" in daemon.running("camera").last_error


def test_a_hang_before_the_first_report_meets_the_startup_deadline(tmp_path):
    with Puppets(tmp_path, {"camera": "hang"}, supervisor={"startup_s": 1}) as daemon:
        assert "did not start within 1 s" in until(lambda: daemon["camera"].last_error)
        hung = daemon["camera"].pid
        until(lambda: daemon["camera"].pid not in (hung, None))


def test_a_slow_start_or_a_long_computation_is_no_stall(tmp_path):
    with Puppets(tmp_path, {"camera": "dawdle"}, supervisor={"stall_s": 0.5}) as daemon:
        daemon.running("fusion")
        daemon.play("fusion", "compute")
        time.sleep(1.5)
        assert daemon["camera"].state == "starting"
        daemon.play("camera", "work")
        assert daemon.running("camera").restarts == daemon["fusion"].restarts == 0


def test_a_running_process_that_spins_does_not_get_the_time_allowed_for_compiling(tmp_path):
    with Puppets(tmp_path, {}, supervisor={"stall_s": 0.5, "fusion_startup_s": 3600}) as daemon:
        daemon.running("fusion")
        daemon.play("fusion", "compute")
        assert "computed for 5 s with no progress" in until(lambda: daemon["fusion"].last_error)
        daemon.play("fusion", "work")
        daemon.running("fusion", restarts=1)


def test_a_driver_that_leaves_for_want_of_a_device_is_waiting_and_said_so_once(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    with Puppets(tmp_path, {"camera": "absent"}) as daemon:
        until(lambda: daemon["camera"].state == "waiting")
        pids = set()
        until(lambda: pids.add(daemon["camera"].pid) or len(pids - {None}) > 2)
        assert (daemon["camera"].state, daemon["camera"].restarts) == ("waiting", 0)
        daemon.play("camera", "work")
        daemon.running("camera")
    said = [line for line in caplog.messages if line.startswith("camera")]
    assert said == ["camera: waiting (no Kinect is plugged in)", "camera: running"]


def test_a_fault_in_the_setup_ends_the_daemon_at_its_start_but_never_later(tmp_path):
    refusal = pytest.raises(WorktopError, match=r"^no libfoo; install it$")
    with refusal, Puppets(tmp_path, {"camera": "refuse"}) as daemon:
        daemon.wait(90)
    with Puppets(tmp_path, {"camera": "work"}) as daemon:
        daemon.running("camera")
        daemon.play("camera", "refuse")
        until(lambda: daemon["camera"].restarts >= 2)
        daemon.play("camera", "work")
        assert daemon.running("camera").last_error == "no libfoo; install it"


def test_a_replay_ends_with_fusion_and_restarts_nothing(tmp_path):
    with Puppets(tmp_path, {"replay": "finish"}, origin="replay") as daemon:
        until(lambda: daemon["replay"].state == "stopped")
        assert not daemon.wait(0)
        daemon.play("fusion", "finish")
        assert daemon.wait(90)
    crash = pytest.raises(WorktopError, match="replay was killed by SIGABRT")
    with crash, Puppets(tmp_path, {"replay": "abort"}, origin="replay") as daemon:
        daemon.wait(90)


def test_stopping_needs_no_help_from_absent_peers_or_hung_processes(tmp_path):
    with Puppets(tmp_path, {"receiver": "publish", "camera": "work"}, supervisor={"stall_s": 60}) as daemon:
        pids = [daemon.running(name).pid for name in daemon.scripts]
        until(lambda: daemon["receiver"].dropped)  # nobody reads, and its queue is full
        daemon.play("camera", "hang")
        until(lambda: not daemon["camera"].rates_hz["turns"])
    assert not any(map(alive, pids))
    assert not daemon.directory.exists()


def test_accelerometer_data_waits_for_fusion(tmp_path):
    with Puppets(tmp_path, {"receiver": "publish"}) as daemon:
        until(lambda: daemon["receiver"].dropped)
        daemon.play("receiver", "work")
        daemon.play("fusion", "listen")
        os.kill(daemon.running("fusion").pid, signal.SIGKILL)
        until(lambda: daemon["fusion"].counts.get("heard") == daemon["receiver"].counts["heartbeat_sent"])


def test_a_chattering_library_does_not_flood_the_log(tmp_path, caplog):
    with Puppets(tmp_path, {"camera": "chatter"}) as daemon:
        until(lambda: daemon["camera"].counts.get("turns", 0) > 20)
    assert 0 < sum("USB error" in line for line in caplog.messages) <= BURST_LINES + 2


def test_a_restart_survives_a_model_file_that_has_since_been_broken(tmp_path):
    model = tmp_path / "kitchen.model"
    model.write_text("good one")
    with Puppets(tmp_path, {}, model=model) as daemon:
        daemon.reload()  # too early for a handler, and must not kill it
        assert daemon.running("fusion").detail == "good one"
        model.write_text("good two")
        daemon.reload()
        until(lambda: daemon["fusion"].detail == "good two")
        model.write_text("broken")
        daemon.reload()
        until(lambda: daemon["fusion"].counts.get("refused"))
        assert daemon["fusion"].restarts == 0
        os.kill(daemon["fusion"].pid, signal.SIGKILL)
        assert daemon.running("fusion", restarts=1).detail == "good two"
