"""An event loop with known tasks. It prints a line when they run, and never ends."""

import asyncio
import time


def compute():
    end = time.thread_time() + 0.002
    while time.thread_time() < end:
        pass


async def worker():
    print("ready", flush=True)
    while True:
        compute()
        await asyncio.sleep(0.001)


async def supervise():
    async with asyncio.TaskGroup() as group:
        group.create_task(worker())


async def service():
    await supervise()


async def poll():
    while True:
        await asyncio.sleep(0.03)


async def serve():
    await asyncio.gather(poll(), service())


asyncio.run(serve())
