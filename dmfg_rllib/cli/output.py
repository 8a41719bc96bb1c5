"""Standard output and error, for commands that have work to save when their reader goes away."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


class _Output:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._closed_error = errno.EIO if stream.isatty() else errno.EPIPE
        self.has_lost_reader = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._hanging_up():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._hanging_up():
            self._stream.flush()

    @contextmanager
    def _hanging_up(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno != self._closed_error:
                raise
            self.has_lost_reader = True
            # Not under nohup, and not where it would kill the process instead of asking it.
            if callable(signal.getsignal(signal.SIGHUP)):
                signal.raise_signal(signal.SIGHUP)

    def finish(self) -> None:
        """Python flushes once more as it exits, and would change the exit status if that failed."""
        self.flush()
        if self.has_lost_reader:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self._stream.fileno())
            os.close(nowhere)


@contextmanager
def closed_output_as_hangup() -> Iterator[None]:
    """Writing to a closed pipe or terminal raises nothing, whoever writes: a game may, in the
    middle of a step. It asks for a clean stop, as SIGHUP does."""
    with ExitStack() as stack:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if stream is not None:
                output: Any = _Output(stream)
                stack.callback(output.finish)
                stack.enter_context(redirect(output))
        yield
