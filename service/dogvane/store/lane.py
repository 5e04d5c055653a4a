"""A lane is a connection that many callers share. All queued commands go in one round trip.

Nothing is ever sent twice here. After an error, a command may or may not have been applied.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import AuthenticationError, RedisError, ResponseError

from dogvane.errors import StoreUnavailable
from dogvane.loops import stop

Argument = bytes | memoryview | str | int
"""A memoryview is sent without being copied."""
Command = Sequence[Argument]
_Job = tuple[Sequence[Command], "asyncio.Future[list[Any]]"]

CONNECTION_ERRORS = (RedisError, OSError, RuntimeError)
"""uvloop raises RuntimeError for a write to a connection that has just closed."""

_SLOWEST_BYTES_PER_SECOND = 20e6
_SLOWEST_ARGUMENTS_PER_SECOND = 20e3


class LoginRefused(StoreUnavailable):
    """Redis answered, and does not accept the password."""


class Lane:
    def __init__(
        self,
        connection: AbstractConnection,
        where: str,
        timeout_seconds: float,
        *,
        before_write: Callable[[bool], Awaitable[int]] | None = None,
        on_error: Callable[[StoreUnavailable], None] | None = None,
        diagnose: Callable[[], str | None] = lambda: None,
    ) -> None:
        """`before_write` is awaited before each round trip, and told whether the connection is
        new. It returns the number of replicas to wait for, or raises `StoreUnavailable`.
        """
        self._connection = connection
        self._where = where
        self._timeout_seconds = timeout_seconds
        self._before_write = before_write
        self._must_reconnect = False
        self._on_error = on_error
        self._diagnose = diagnose
        self._queue: list[_Job] = []
        self._task: asyncio.Task[None] | None = None

    def send(self, commands: Sequence[Command]) -> "asyncio.Future[list[Any]]":
        """Queue the commands, and give their replies. An error reply is returned, not raised."""
        future = asyncio.get_running_loop().create_future()
        self._queue.append((commands, future))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return future

    def reconnect_before_next_use(self) -> None:
        self._must_reconnect = True

    async def close(self) -> None:
        await stop(self._task)
        await self._connection.disconnect(nowait=True)

    async def _drain(self) -> None:
        jobs: list[_Job] = []
        failure = StoreUnavailable(f"the connection to Redis at {self._where} was closed")
        try:
            while self._queue:
                jobs, self._queue = self._queue, []
                try:
                    await self._exchange(jobs)
                except StoreUnavailable as refusal:
                    _fail(jobs, refusal)
        except CONNECTION_ERRORS as error:
            await self._connection.disconnect(nowait=True)
            failure = self._explain(error)
            if self._on_error is not None:
                self._on_error(failure)
        finally:
            jobs, self._queue, self._task = jobs + self._queue, [], None
            _fail(jobs, failure)

    async def _exchange(self, jobs: list[_Job]) -> None:
        connection = self._connection
        commands = [command for job, _ in jobs for command in job]
        packed = [piece for command in commands for piece in self._pack(command)]
        allowed = self._timeout_seconds + sum(map(len, packed)) / _SLOWEST_BYTES_PER_SECOND
        allowed += sum(map(len, commands)) / _SLOWEST_ARGUMENTS_PER_SECOND
        async with asyncio.timeout(allowed):
            reconnected = await self._connect()
            replicas = await self._before_write(reconnected) if self._before_write else 0
            if replicas:
                # WAIT covers the writes of its own connection only, so it travels with them.
                packed += self._pack(("WAIT", replicas, int(self._timeout_seconds * 500) or 1))
            await connection.send_packed_command(packed, check_health=False)
            replies = [await self._reply() for _ in commands]
            if replicas:
                self._require_replicated(await self._reply(), replicas)
        start = 0
        for job, future in jobs:
            if not future.done():
                future.set_result(replies[start : start + len(job)])
            start += len(job)

    def _pack(self, command: Command) -> list[bytes]:
        if memoryview in map(type, command):
            return self._connection.pack_command(*command)
        # redis-py would encode each argument in Python first, and a script has some twenty.
        return [hiredis.pack_command(tuple(command))]  # type: ignore[arg-type]

    async def _connect(self) -> bool:
        """Connect, unless a connection is open and may be kept. Return whether it is new."""
        connection = self._connection
        must_reconnect, self._must_reconnect = self._must_reconnect, False
        if connection.is_connected:
            with contextlib.suppress(RedisError):
                # An idle connection is readable only if the server has closed it.
                if not must_reconnect and not await connection.can_read():
                    return False
            await connection.disconnect(nowait=True)
        await connection.connect()  # type: ignore[no-untyped-call]
        return True

    async def _reply(self) -> Any:
        try:
            return await self._connection.read_response()
        except ResponseError as error:
            return error

    def _require_replicated(self, reached: int | ResponseError, wanted: int) -> None:
        if isinstance(reached, ResponseError):
            raise StoreUnavailable(
                f"Redis at {self._where} cannot wait for its replicas (--min-replicas): {reached}"
            )
        if reached < wanted:
            raise StoreUnavailable(
                f"the write reached {reached} Redis replicas, not {wanted}"
                " (--min-replicas); send it again with the same Idempotency-Key"
            )

    def _explain(self, error: Exception) -> StoreUnavailable:
        if isinstance(error, AuthenticationError):
            return LoginRefused(f"Redis at {self._where} wants another user name or password")
        cause = self._diagnose() or str(error).rstrip(".")
        cause = cause or "it did not answer in time (--redis-timeout-seconds)"
        return StoreUnavailable(f"Redis at {self._where} cannot be reached: {cause}")


def _fail(jobs: list[_Job], failure: StoreUnavailable) -> None:
    for _, future in jobs:
        if not future.done():
            future.set_exception(type(failure)(*failure.args))
