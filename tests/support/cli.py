import subprocess
import sys

WORKTOP = [sys.executable, "-m", "worktop.tools"]


def worktop(*arguments, ok=True, **options):
    """Run the command as a user would. It must succeed or fail as `ok` says, and never with a traceback."""
    done = subprocess.run(
        [*WORKTOP, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert (done.returncode == 0) == ok, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
