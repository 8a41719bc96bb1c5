"""Ctrl-C, SIGTERM and SIGHUP as a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def catching_signals() -> Iterator[threading.Event]:
    """The first asks for a clean stop, and a second Ctrl-C or SIGTERM acts as it usually does.

    SIGHUP never forces a stop, since one closed terminal sends several. Under nohup it is ignored.
    """
    interrupted, asked = threading.Event(), False
    in_main_thread = threading.current_thread() is threading.main_thread()
    caught = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        caught.append(signal.SIGHUP)
    usual = {each: signal.getsignal(each) for each in caught if in_main_thread}

    def restore(*numbers: signal.Signals) -> None:
        for each in numbers:
            signal.signal(each, usual[each])

    def on_signal(number: int, frame: Any) -> None:
        nonlocal asked
        if not asked:  # handlers can nest, and `set` takes a lock
            asked = True
            interrupted.set()
        if number != signal.SIGHUP:
            restore(signal.SIGINT, signal.SIGTERM)

    for each in usual:
        signal.signal(each, on_signal)
    try:
        yield interrupted
    finally:
        restore(*usual)
