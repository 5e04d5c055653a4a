"""Shows a model that is learning: redrawn in place on a terminal, else as lines of a log."""

import sys
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from dogvane.cli.output import echo, encodable, plain, styled, warn
from dogvane.cli.state_text import state_lines, update_line, warnings_of
from dogvane_client import State


class Readout:
    def __init__(self, err: bool = False, log_seconds: float = 0.0) -> None:
        """`log_seconds` is the least time between two lines of the log."""
        self._err = err
        self._log_seconds = log_seconds
        self._logged_at = -log_seconds
        self._warned = False
        self._live: Live | None = None
        stream = sys.stderr if err else sys.stdout
        console = Console(stderr=err)
        if stream is not None and stream.isatty() and not console.is_dumb_terminal:
            self._live = Live(
                console=console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=sys.stderr.isatty(),
            )

    @property
    def redraws(self) -> bool:
        return self._live is not None

    def __enter__(self) -> Self:
        if self._live is not None:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live is not None:
            self._live.stop()

    def state(self, state: State, footer: Sequence[str] = ()) -> None:
        warnings = warnings_of(state)
        if self._live is not None:
            notes = [f"  {styled(plain(sentence), fg='yellow')}" for sentence in warnings]
            self._live.update(self._text(["", *state_lines(state), *notes, *footer]), refresh=True)
            return
        if time.monotonic() - self._logged_at < self._log_seconds:
            return
        self._logged_at = time.monotonic()
        echo(update_line(state), self._err)
        # A warning's figures change with every state, so it is printed only when it first appears.
        for sentence in () if self._warned else warnings:
            warn(sentence)
        self._warned = bool(warnings)

    def note(self, line: str) -> None:
        """Print a line that stays."""
        if self._live is None:
            echo(line, self._err)
        else:
            self._live.console.print(self._text([line]))

    def _text(self, lines: Sequence[str]) -> Text:
        return Text.from_ansi(encodable("\n".join(lines), self._err))
