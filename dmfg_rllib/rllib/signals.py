"""Ctrl-C and SIGTERM as a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def catching_signals() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM asks for a clean stop. A second acts as it usually does."""
    interrupted = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    usual = {
        each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM) if in_main_thread
    }

    def restore() -> None:
        for each, handler in usual.items():
            signal.signal(each, handler)

    def on_signal(number: int, frame: Any) -> None:
        interrupted.set()
        restore()

    for each in usual:
        signal.signal(each, on_signal)
    try:
        yield interrupted
    finally:
        restore()
