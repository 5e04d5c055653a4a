"""`dogvane demo`: a server on a throw-away store, learning a generated stream as you watch."""

import asyncio
import contextlib
import logging
import math
import signal
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import uvloop

from dogvane.cli import demo_fraud
from dogvane.cli.demo_fraud import FraudStream
from dogvane.cli.demo_stream import BAYES_ERROR, TurningGaussians
from dogvane.cli.options import Failure, json_option
from dogvane.cli.output import degrees, echo, encodable, percent, plain, styled
from dogvane.cli.readout import Readout
from dogvane.cli.state_text import alarm_line, print_state
from dogvane.config import Config
from dogvane.errors import DogvaneError
from dogvane_client import AsyncClient, State
from dogvane_client import DogvaneError as ClientError

if TYPE_CHECKING:
    from dogvane.app import Running

MODEL = "demo"
BLOCK_ROWS = 50_000
PREDICTED_ROWS = 100
TICK_SECONDS = 0.1
GAUGE_CELLS = 41


@click.command("demo")
@click.option(
    "--fraud",
    is_flag=True,
    help="Play card payments with late chargebacks, in which compromised terminals are caught.",
)
@click.option(
    "--write-csv",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write the tutorial's card payments to CSV files in FOLDER, and start no server.",
)
@click.option(
    "--samples",
    type=click.IntRange(min=0),
    metavar="N",
    help="Learn N samples at full speed, print the state and end.",
)
@click.option(
    "--rate",
    type=click.IntRange(1, 10_000_000),
    metavar="N",
    help="Samples a second.  [default: 1000, or full speed with --samples but not --fraud]",
)
@click.option(
    "--turn-every",
    type=click.IntRange(0, 10**15),
    default=30_000,
    show_default=True,
    metavar="N",
    help="Turn the classes by 90 degrees every N samples, first at N/2. 0 never turns them.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="The seed of the data."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help=f"The port to listen on.  [default: {Config.port}, or a free one if that is taken]",
)
@click.option("--no-download", is_flag=True, help="Never install Valkey; use the one on PATH.")
@json_option
def command(
    fraud: bool,
    write_csv: Path | None,
    samples: int | None,
    rate: int | None,
    turn_every: int,
    seed: int,
    port: int | None,
    no_download: bool,
    as_json: bool,
) -> None:
    """Watch a model learn two overlapping Gaussians, and notice when they turn.

    This runs a real server on a throw-away store. Ctrl-C ends it and removes the store.
    """
    if write_csv is not None:
        demo_fraud.write_files(write_csv, seed)
        return
    logging.basicConfig(handlers=[_Log()], format="%(message)s", level=logging.WARNING)
    for explains_a_slow_start in ("dogvane.store.server_program", "dogvane.journal.warm_up"):
        logging.getLogger(explains_a_slow_start).setLevel(logging.INFO)
    endless = samples is None
    demo = _Demo(
        FraudStream(seed) if fraud else TurningGaussians(seed, turn_every),
        samples,
        rate or (1000 if endless or fraud else None),
        # When a final state is asked for, stdout is kept for that.
        err=as_json or not endless,
    )
    try:
        uvloop.run(demo.run(port, download=not no_download))
    except ClientError as error:
        raise Failure(str(error)) from None
    if demo.state is not None:
        print_state(demo.state, as_json)
    if not (endless or demo.finished):
        raise Failure(f"stopped before all {samples:,} samples were learned")


@dataclass
class _Demo:
    stream: TurningGaussians | FraudStream
    samples: int | None
    rate: int | None
    err: bool
    state: State | None = None
    finished: bool = False

    async def run(self, port: int | None, download: bool) -> None:
        stop = asyncio.Event()
        main = asyncio.current_task()
        starting = True

        def interrupt() -> None:
            # Cancel only during the start, and only once, so that cleaning up is never cut short.
            if starting and main is not None and not stop.is_set():
                main.cancel()
            stop.set()

        hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
        for number in (signal.SIGINT, signal.SIGTERM, *hangup):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        echo("Starting a server on a throw-away store.", err=True)
        with contextlib.suppress(asyncio.CancelledError):
            async with (
                _server(port, download) as server,
                AsyncClient(server.url, token="") as client,
            ):
                starting = False
                await _until_one_ends(self._show(client), stop.wait(), server.until_broken())

    async def _show(self, client: AsyncClient) -> None:
        if isinstance(self.stream, FraudStream):
            introduction = demo_fraud.INTRODUCTION
            self.state = await demo_fraud.create(client, MODEL, self.rate or 1000)
        else:
            introduction = (
                "The normalized perceptron is learning two overlapping Gaussians.\n"
                f"No line can err less than {percent(BAYES_ERROR)}. Ctrl-C ends it."
            )
            self.state = await client.create(MODEL, rule="normalized", eta=0.05, bias=False)
        page = styled(f"{client.url}/", bold=True, underline=True)
        with Readout(self.err, log_seconds=1) as readout:
            readout.note(f"The live page is at {page}")
            if self.samples is None:
                readout.note(introduction)
            await _until_one_ends(self._follow(client, readout), self._feed(client, readout))

    async def _feed(self, client: AsyncClient, readout: Readout) -> None:
        stream, due = self.stream, time.monotonic()
        step = BLOCK_ROWS if self.rate is None else math.ceil(self.rate * TICK_SECONDS)
        while stream.drawn != self.samples:
            start = stream.drawn
            count = step if self.samples is None else min(step, self.samples - start)
            if isinstance(stream, FraudStream):
                self._keep(await stream.play(client, MODEL, count, readout))
            else:
                self._keep(await self._teach(client, stream, count, readout))
            if self.rate is not None and stream.drawn != self.samples:
                # After a pause, such as Ctrl-Z, go on at the same pace and do not catch up.
                due = max(due + count / self.rate, time.monotonic())
                await asyncio.sleep(due - time.monotonic())
        self.finished = True

    async def _teach(
        self, client: AsyncClient, stream: TurningGaussians, count: int, readout: Readout
    ) -> State:
        turn = stream.next_turn(stream.drawn)
        if self.rate is not None and turn is not None and turn < stream.drawn + count:
            to = degrees(stream.angle_after(turn + 1))
            readout.note(styled(f"the classes turn to {to} at sample {turn:,}", fg="yellow"))
        values, labels = stream.draw(count)
        if self.samples is None:
            # The page shows the health of the inputs only once there are predictions.
            await client.predict(MODEL, values[:PREDICTED_ROWS])
        # Waiting keeps the stream short at any rate, and gives the state to end with.
        return (await client.feed(MODEL, values, labels, wait=True))["state"]

    async def _follow(self, client: AsyncClient, readout: Readout) -> None:
        async with contextlib.aclosing(client.watch(MODEL)) as events:
            async for event in events:
                if event.type == "state":
                    self._keep(event.data)
                    readout.state(event.data, self._gauge(event.data))
                elif event.type == "drift":
                    readout.note(alarm_line(event.data))
        raise Failure(f"the model {MODEL} was deleted")

    def _keep(self, state: State) -> None:
        if self.state is None or state["version"] >= self.state["version"]:
            self.state = state

    def _gauge(self, state: State) -> list[str]:
        """Where the weights point, above where the classes really lie."""
        if isinstance(self.stream, FraudStream):
            return []
        line, dot, arrow = "─●▲" if encodable("─●▲", self.err) == "─●▲" else "-o^"
        at, truth = (
            round((angle / math.tau + 0.5) * (GAUGE_CELLS - 1))
            for angle in (state["angle"] or 0.0, self.stream.angle_after(state["samples"]))
        )
        scale = line * at + styled(dot, fg="cyan", bold=True) + line * (GAUGE_CELLS - 1 - at)
        turn = self.stream.next_turn(state["samples"])
        coming = "" if turn is None else f", until sample {turn:,}"
        left = encodable("-180° ", self.err)
        return [
            "",
            f"  {left}{scale} 180°",
            f"  {' ' * (len(left) + truth)}{styled(arrow, fg='yellow')} the best angle{coming}",
        ]


async def _until_one_ends(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run jobs until one of them ends, and raise its error if it has one."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        # Cancel repeatedly, since on Python 3.11 a call with a timeout may swallow a cancellation.
        while running := [task for task in tasks if task.cancel()]:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait(running, timeout=2)
    for error in [task.exception() for task in done]:
        if error is not None:
            raise error


@contextlib.asynccontextmanager
async def _server(port: int | None, download: bool) -> AsyncIterator["Running"]:
    from dogvane.app import running  # Slow to import, and --help has no need of it.

    async with contextlib.AsyncExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dogvane-demo-")))

        async def start(port: int) -> "Running":
            config = Config(port=port, data_dir=directory, download=download)
            return await stack.enter_async_context(running(config))

        if port is not None:
            server = await start(port)
        elif _is_taken(Config.port):
            server = await start(0)
        else:
            try:
                server = await start(Config.port)
            except (DogvaneError, OSError):
                if not _is_taken(Config.port):
                    raise
                server = await start(0)  # It was taken while the server started.
        yield server


def _is_taken(port: int) -> bool:
    try:
        socket.create_server((Config.host, port)).close()
    except OSError:
        return True
    return False


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            lines = self.format(record).splitlines()
            echo("dogvane: " + "\n".join(map(plain, lines)), err=True)
