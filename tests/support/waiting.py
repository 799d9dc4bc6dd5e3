import threading
import time
from contextlib import contextmanager


def until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


@contextmanager
def meanwhile(work):
    """Run `work(done)` on a thread. The event `done` is set when the block ends."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=(done,))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
