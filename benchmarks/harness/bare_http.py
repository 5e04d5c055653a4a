"""The least that an aiohttp server can do with a sample: `python -m` this, with a port.

It is set up as dogvane is: uvloop, the low-level server, no access log, msgspec for the JSON.
"""

import asyncio
import contextlib
import subprocess
import sys
from pathlib import Path

import msgspec
import uvloop
from aiohttp import web

from benchmarks.harness.checks import require
from dogvane.samples.sample import Sample
from tests.support.servers import free_port

_decode = msgspec.json.Decoder(Sample).decode


@contextlib.contextmanager
def bare_server():
    """Gives the port."""
    port, root = free_port(), Path(__file__).parents[2]
    command = [sys.executable, "-m", __name__, str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root) as bare:
        require(bare.stdout.readline(), "the bare aiohttp server did not start")
        yield port


async def _handle(request):
    _decode(await request.read())
    return web.Response(body=b'{"accepted":1}', status=202, content_type="application/json")


async def _serve(port):
    runner = web.ServerRunner(web.Server(_handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # The pipe closes however the benchmark ends.


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
