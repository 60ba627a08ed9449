"""Streams a recording to a router in real time: python examples/stream.py call.wav [ROUTER_URL]

The IVR key comes from CALLROUTER_IVR_KEY.
"""

import asyncio
import contextlib
import itertools
import json
import os
import sys
from pathlib import Path

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from callrouter.asr.audio import decode
from callrouter.asr.recognition import SAMPLE_RATE


async def speak(socket: ClientConnection, audio: bytes, rate: int) -> None:
    """Send `audio` in 20 ms frames and then silence, as a telephone line would."""
    size = 2 * (rate // 50)
    with contextlib.suppress(ConnectionClosed):
        for start in itertools.count(0, size):
            await socket.send(audio[start : start + size].ljust(size, b"\0"))
            await asyncio.sleep(0.02)


async def main(path: str, router: str = "ws://127.0.0.1:8000/v1/routers/bank") -> None:
    samples, rate = 32767 * decode(Path(path).read_bytes(), filename=path), SAMPLE_RATE
    key = {"Authorization": f"Bearer {os.environ['CALLROUTER_IVR_KEY']}"}
    async with connect(f"{router}/stream?rate={rate}", additional_headers=key) as socket:
        speaking = asyncio.create_task(speak(socket, samples.astype("<i2").tobytes(), rate))
        async for message in socket:
            reply = json.loads(message)
            print(reply["event"], reply.get("seconds") or reply.get("transcript", ""))
            for option in reply.get("options", []):
                print(f"  {option['destination']} {option['probability']:.2f}")
        await speaking


asyncio.run(main(*sys.argv[1:]))
