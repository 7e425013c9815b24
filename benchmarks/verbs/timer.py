"""Runs a command of whichever cogfuse is on the path, and prints the CPU seconds of its function alone.

That is what a call takes in a Python that has loaded the libraries, so one run gives both figures.
"""

import importlib._bootstrap as importing
import os
import sys
import threading
import time

from cogfuse.cli import main

load, loading, seconds_loading = importing._find_and_load, threading.local(), []


def timed_load(*arguments: object) -> object:
    if getattr(loading, "now", False):
        return load(*arguments)
    loading.now, start = True, time.thread_time()
    try:
        return load(*arguments)
    finally:
        loading.now = False
        seconds_loading.append(time.thread_time() - start)


if __name__ == "__main__":
    importing._find_and_load, before = timed_load, sum(os.times()[:4])
    try:
        main()
    finally:
        sys.stderr.flush()
        print(f"\n{sum(os.times()[:4]) - before - sum(seconds_loading):.3f}")
