"""Check that the server's lag and memory (on Linux) do not grow while eight tabs drag at once, round after round."""

import asyncio
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from harness import machine, parser

TABS = 8
ROUNDS = 5
SECONDS = 5
POINTER_RATE = 60


async def drag(tab, sent, centre):
    """Drag in circles, and return the seconds from each answered pointer event to its frame."""
    lags = []

    async def send(message):
        sent.append(time.perf_counter())
        await tab.send_json(message)

    async def listen(is_released):
        async for received in tab:
            if received.type == aiohttp.WSMsgType.TEXT and (handled := (frame := received.json()).get("handled")):
                lags.append(time.perf_counter() - sent[handled - 1])
                if is_released() and handled == len(sent) and not frame["busy"]:
                    return

    last = len(sent) + SECONDS * POINTER_RATE + 2
    listening = asyncio.create_task(listen(lambda: len(sent) == last))
    await send({"type": "grab", "points": [[centre, centre]]})
    for tick in range(SECONDS * POINTER_RATE):
        await send(
            {"type": "move", "targets": [[centre * (1 + 0.1 * wave(tick / 20)) for wave in (math.sin, math.cos)]]}
        )
        await asyncio.sleep(1 / POINTER_RATE)
    while_moving = len(lags)
    await send({"type": "release"})
    await listening
    return lags[:while_moving]


async def model_size(tab):
    """Wait for the server's greeting, and return the width and height of the model's pictures."""
    while (reply := await tab.receive_json())["type"] != "hello":
        pass
    return reply["model"]["size"]


async def measure(address, pid):
    async with aiohttp.ClientSession() as client:
        tabs = [(await client.ws_connect(address.replace("/?", "/socket?")), []) for _ in range(TABS)]
        centres = [min(await model_size(tab)) / 2 for tab, _ in tabs]
        for _ in range(ROUNDS):
            lags = await asyncio.gather(*(drag(*tab, centre) for tab, centre in zip(tabs, centres, strict=True)))
            kilobytes = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
            yield statistics.median(lag for each in lags for lag in each), kilobytes / 2**20


async def report(address, pid):
    _, (early_lag, early_memory), *_, (lag, memory) = [each async for each in measure(address, pid)]
    print(f"{machine()}: lag {lag:.2f} s, {lag / early_lag:.2f} times the second round's")
    print(f"memory {memory:.2f} GB, {memory / early_memory:.2f} times the second round's")


def main():
    options = parser(__doc__, datasets=False).parse_args()
    with tempfile.TemporaryDirectory() as work:
        arguments = [*filter(None, [options.model]), "--no-browser", "--port", "0", "--work", work]
        with subprocess.Popen([sys.executable, "-m", "posable", "edit", *arguments], stdout=subprocess.PIPE) as server:
            try:
                asyncio.run(report(re.search(r"http://\S+", server.stdout.readline().decode())[0], server.pid))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
