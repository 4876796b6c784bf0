"""Check that the server's lag and memory (on Linux) do not grow while eight tabs drag at once, round after round."""

import asyncio
import math
import statistics
import time

import aiohttp

from benchmarks.harness import process_gigabytes, table
from benchmarks.options import MODEL
from benchmarks.page.browser import serving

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
            yield statistics.median(lag for each in lags for lag in each), process_gigabytes(pid, "VmRSS")


async def growth(address, pid):
    _, early, *_, last = [each async for each in measure(address, pid)]
    return [
        {"measure": name, "second round": first, "last round": second, "ratio": second / first}
        for name, first, second in zip(("lag, s", "memory, GB"), early, last, strict=True)
    ]


OPTIONS = [MODEL]


def run(options):
    with serving(options.model) as (address, server):
        return table(asyncio.run(growth(address, server.pid)))
