"""Python's side of the benchmark `overlap`.

`calls.py overlap` and `calls.py call COUNT PROGRAM ARGS...` print their best seconds, and `calls.py serve` is a server.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable

TRIES = 5


async def best_seconds(work: Callable[[], Awaitable[None]]) -> float:
    times = []
    for _ in range(TRIES):
        began = time.perf_counter()
        await work()
        times.append(time.perf_counter() - began)
    return min(times)


async def overlap() -> None:
    places = asyncio.Semaphore(100)

    async def wait() -> None:
        async with places:
            await asyncio.sleep(0.05)

    await asyncio.gather(*(wait() for _ in range(1000)))


async def call(count: int, program: str, args: list[str]) -> float:
    from mcp import Client, StdioServerParameters

    async with Client(StdioServerParameters(command=program, args=args)) as client:

        async def count_up() -> None:
            for n in range(count):
                result = await client.call_tool("successor", {"n": n})
                assert result.structured_content == {"result": n + 1}

        return await best_seconds(count_up)


def successor(n: int) -> int:
    return n + 1


def serve() -> None:
    from mcp.server import MCPServer

    server = MCPServer("numbers")
    server.add_tool(successor)
    server.run()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["overlap"]:
            print(asyncio.run(best_seconds(overlap)))
        case ["call", count, program, *args]:
            print(asyncio.run(call(int(count), program, args)))
        case ["serve"]:
            serve()
        case _:
            sys.exit(__doc__)
