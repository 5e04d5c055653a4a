"""Building a server from its parts, starting it, and stopping it in order."""

import asyncio
import contextlib
import gc
import signal
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import uvloop

from dogvane.api.listener import listening
from dogvane.api.server import Api
from dogvane.config import Config
from dogvane.errors import StoreUnavailable
from dogvane.features import vocabulary
from dogvane.journal.warm_up import in_background
from dogvane.loops import stop
from dogvane.model import first_start
from dogvane.monitors.inputs import tally
from dogvane.process import log_loop_error, prepare_structs, tune_process, worker_threads
from dogvane.replica.replica import Replica
from dogvane.settings import Settings
from dogvane.store import roster
from dogvane.store.address import Address, parse_address
from dogvane.store.lane import LoginRefused
from dogvane.store.link import Link
from dogvane.store.private import private_server
from dogvane.telemetry import Telemetry

_HANDOVER_SECONDS = 1.5


@dataclass(frozen=True)
class Running:
    """A server that is ready, and the URL at which it listens."""

    url: str
    loops: list[asyncio.Task[None]]

    async def until_broken(self) -> None:
        """Wait until one of the background loops fails, and raise its error."""
        ended, _ = await asyncio.wait(self.loops, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()


@contextlib.asynccontextmanager
async def running(config: Config) -> AsyncIterator[Running]:
    """Run a server on the current event loop, for the length of an `async with` block.

    Args:
        config: The options of `dogvane serve`.

    Yields:
        The server, once it is ready. On leaving the block it hands its models over to other
        replicas, and stops its private store if it has one.

    Raises:
        Unavailable: The port is taken, or the store cannot be started or reached.
        InvalidInput: A token file, a certificate or the store's address cannot be used, or the
            store can lose what it acknowledges and `accept_loss` is off.
    """
    prepare_structs()
    compiled = in_background(_warm_up_intake, "the intake")
    async with contextlib.AsyncExitStack() as stack:
        address = await _address(config, stack)
        link = Link(address, config.redis_timeout_seconds, config.min_replicas, config.accept_loss)
        stack.push_async_callback(link.close)
        telemetry = Telemetry()
        replica = Replica(link, config, telemetry)
        api = Api(config, replica, telemetry)
        http = await stack.enter_async_context(contextlib.AsyncExitStack())
        url = await http.enter_async_context(listening(api, config))
        await _reach(link, config)
        await asyncio.wrap_future(compiled)
        if config.redis_url is None:
            # This process has locked the data directory, so any replica that is listed is dead.
            await roster.clear(link)
        with contextlib.suppress(StoreUnavailable):
            await replica.fleet.join()
        loops = replica.start()
        api.started.set()
        try:
            await replica.fleet.settle()
            api.status = "ready"
            yield Running(url, loops)
        finally:
            api.status = "stopping"
            replica.updates.close()
            await stop(*loops)
            await asyncio.gather(http.aclose(), replica.fleet.leave(_HANDOVER_SECONDS))


def serve(config: Config, on_ready: Callable[[str], None]) -> None:
    """Run a server as this process's whole job, until SIGTERM or SIGINT."""

    async def main() -> None:
        async with running(config) as server:
            gc.freeze()  # numba's many objects would make each full collection a long pause.
            on_ready(server.url)
            await server.until_broken()

    async def until_signalled() -> None:
        task, loop = asyncio.create_task(main()), asyncio.get_running_loop()
        loop.set_exception_handler(log_loop_error)
        loop.set_default_executor(worker_threads())
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with contextlib.suppress(asyncio.CancelledError):
            await task

    tune_process()
    uvloop.run(until_signalled())


async def _address(config: Config, stack: contextlib.AsyncExitStack) -> Address:
    if config.redis_url is not None:
        return parse_address(config.redis_url)
    server = private_server(config.data_dir, config.redis_port, download=config.download)
    return await stack.enter_async_context(server)


async def _reach(link: Link, config: Config) -> None:
    deadline = time.monotonic() + config.redis_wait_seconds
    while True:
        try:
            return await link.open()
        except StoreUnavailable as error:
            if isinstance(error, LoginRefused) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.1)


def _warm_up_intake() -> None:
    """Compile the kernels that requests run on the event loop. Rules compile when first used."""
    first_start.start_helper(Settings().rule)
    vocabulary.warm_up()
    tally.warm_up()
