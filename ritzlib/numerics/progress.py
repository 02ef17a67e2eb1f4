"""One line that says which stage a solve is in, in a terminal or in Jupyter."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

QUIET_SECONDS = 3  # a shorter solve shows nothing unless asked to
REFRESH_SECONDS = 0.5


class Progress:
    """The present stage, which a thread draws: a search or a factorisation cannot stop to draw it.

    With `wanted=None` it is shown only where someone watches, and only once the solve has taken `QUIET_SECONDS`.
    """

    def __init__(self, wanted: bool | None = False) -> None:
        is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.is_shown = is_watched if wanted is None else wanted
        self.delay = 0 if wanted else QUIET_SECONDS
        self._stage, self._done, self._total = "", 0, 0
        self._began = time.monotonic()
        self._line: tqdm | None = None

    def begin(self, stage: str, total: int = 0) -> None:
        """Enter a `stage`. If it has a `total` number of steps, it gets a bar."""
        self._stage, self._done, self._total = stage, 0, total
        self._began = time.monotonic()
        self._draw()

    @contextmanager
    def aside(self, stage: str) -> Iterator[None]:
        """Enter a `stage`, and afterwards go on with the present one."""
        before = self._stage, self._done, self._total, self._began
        self.begin(stage)
        try:
            yield
        finally:
            self._stage, self._done, self._total, self._began = before

    def advance(self) -> None:
        """Count one step of the stage."""
        self._done += 1

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Keep the line up to date, and clear it at the end."""
        finished = threading.Event()
        drawer = threading.Thread(target=self._draw_until, args=[finished], daemon=True)
        if self.is_shown and not self.delay:
            self._open()
        drawer.start()
        try:
            yield
        finally:
            finished.set()
            drawer.join()
            if self._line is not None:
                self._line.close()

    def _draw_until(self, finished: threading.Event) -> None:
        if not self.is_shown or finished.wait(self.delay):
            return
        self._open()
        self._draw()
        while not finished.wait(REFRESH_SECONDS):
            self._draw()

    def _open(self) -> None:
        if self._line is None:
            self._line = tqdm(bar_format="{desc}", leave=False)

    def _draw(self) -> None:
        if self._line is None:
            return
        seconds = time.monotonic() - self._began
        layout = None if self._total else "{desc} [{elapsed}]"
        text = tqdm.format_meter(self._done, self._total, seconds, prefix=self._stage, bar_format=layout, unit="step")
        self._line.set_description_str(text)
