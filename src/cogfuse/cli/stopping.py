"""Ctrl-C, and the SIGTERM by which a scheduler ends a job."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cogfuse.core.progress import log


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """Either signal unwinds the command, so that it clears up, and ends in one line and the shell's code for it."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt  # which libraries and their worker processes know not to swallow or print

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield
    except BaseException as ending:  # an interrupted library may raise anything in its place
        if not received or (isinstance(ending, SystemExit) and not ending.code):
            raise
        if "LOCAL_RANK" not in os.environ:  # a launcher also stops its processes when one of them has failed
            log.error("cogfuse: stopped. Run the same command again to go on.")
        sys.exit(128 + received[0])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
