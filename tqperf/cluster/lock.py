"""A lock on a host: two runs at once would measure each other."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tqperf.errors import PreflightError

LONGEST_WAIT_S = 6 * 3600


@contextmanager
def holding_lock(file: Path, holder: str, say: Callable[[str], None]) -> Iterator[None]:
    """Hold a lock that the kernel frees however this process dies. `holder` completes "Waiting for …".

    So that no two runs wait for each other, locks are taken in one order: the host, Prefect's database, the cluster.
    """
    lock = FileLock(file, thread_local=False)
    try:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for {holder}")
            lock.acquire(timeout=LONGEST_WAIT_S, poll_interval=1)
    except Timeout as error:
        raise PreflightError(
            f"Waited {LONGEST_WAIT_S / 3600:g} hours for {holder}, which holds {file}. End it, and try again."
        ) from error
    except OSError as error:
        raise PreflightError(
            f"Cannot create {file}: {error.strerror}. TQPERF_HOME and PREFECT_HOME must be writable folders."
        ) from error
    try:
        yield
    finally:
        lock.release()
