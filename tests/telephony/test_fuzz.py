"""Fuzz tests: each parser returns a value or a documented error, and no socket hangs."""

import asyncio
import json
import random
import socket
from contextlib import suppress
from urllib.parse import parse_qsl

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import ValidationError
from websockets.sync.client import connect

from callrouter.service.dialogue.state import DialogueState
from callrouter.service.dialogue.tokens import decode_token, encode_token
from callrouter.service.domain.errors import InvalidInput, ServiceError
from callrouter.service.telephony.asterisk.channel import read_frame
from callrouter.service.telephony.channel import ChannelClosed
from callrouter.service.telephony.start_messages import (
    StreamStartMessage,
    detect_dialect,
    is_stop_message,
    parse_start_message,
    parse_text_frame,
)
from tests.telephony.audiosocket import AudioSocketClient
from tests.telephony.stream_helpers import exchange_messages, open_stream
from tests.telephony.twilio_simulator import HOST, compute_signature

FIELD_NAMES = [
    *StreamStartMessage.model_fields,
    "sampleRate",
    "callSid",
    "mixType",
    "content-type",
    "event",
    "type",
]
EDGE_CASE_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    11_025,
    1e308,
    "",
    "stop",
    "media",
    "é",
    "audio/l16;rate=9",
    [],
    {},
]
VALUES = (
    st.sampled_from(EDGE_CASE_VALUES) | st.text() | st.integers() | st.lists(st.text(), max_size=2)
)
STATE = DialogueState(id="0" * 32, fallback="1")


@given(
    st.text() | st.dictionaries(st.sampled_from(FIELD_NAMES), VALUES, max_size=3).map(json.dumps)
)
def test_start_message_parser_handles_arbitrary_frames(text):
    fields = parse_text_frame(text)
    assert not is_stop_message(fields) or "stop" in fields.values()
    assert detect_dialect(fields, "plain") == ("jambonz_listen" if "mixType" in fields else "plain")
    with suppress(ServiceError, ValidationError):
        audio_format = parse_start_message({}, fields).audio_format
        assert len(audio_format.decode_samples(bytes(audio_format.frame_bytes))) == round(
            audio_format.rate * 0.032
        )


@given(st.data(), st.characters())
def test_state_token_is_refused_after_any_edit(data, character):
    token = encode_token(STATE, b"key")
    assert decode_token(token, b"key") == STATE
    index = data.draw(st.integers(0, len(token) - 2))  # the last character has unused bits
    # "+" and "/" are the standard alphabet's spellings of "-" and "_".
    assume(character.translate(str.maketrans("+/", "-_")) != token[index])
    with pytest.raises(InvalidInput):
        decode_token(token[:index] + character + token[index + 1 :], b"key")


@given(st.binary(max_size=12) | st.lists(st.integers(0, 3)).map(bytes))
def test_audiosocket_reader_handles_arbitrary_bytes(data):
    async def read_all():
        reader, read = asyncio.StreamReader(), b""
        reader.feed_data(data)
        reader.feed_eof()
        with suppress(ChannelClosed):
            while True:
                kind, payload = await read_frame(reader)
                read += bytes([kind]) + len(payload).to_bytes(2) + payload
        return read

    read = asyncio.run(read_all())
    rest = data.removeprefix(read)
    assert data.startswith(read) and len(rest) < 3 + int.from_bytes(rest[1:3])


def test_sockets_handle_random_frames(telephony_router):
    rng, server = random.Random(0), telephony_router.server

    def generate_frame(names):
        fields = {name: rng.choice(EDGE_CASE_VALUES) for name in rng.sample(names, 2)}
        return rng.choice([fields, fields, rng.randbytes(rng.randrange(3000))])

    for _ in range(25):
        replies = exchange_messages(
            open_stream(telephony_router),
            [generate_frame(FIELD_NAMES), generate_frame(FIELD_NAMES), {"event": "stop"}],
        )
        assert {"call", "error"} & {reply.get("event") for reply in replies}

        registered = dict(parse_qsl(telephony_router.request("POST", "/asterisk/audiosocket").text))
        path = f"{telephony_router.path}/twilio/stream/{registered['state']}"
        signed = {"X-Twilio-Signature": compute_signature(f"wss://{HOST}{path}", {})}
        url, proxied = f"ws{server.url[4:]}{path}", signed | {"X-Forwarded-Host": HOST}
        media = {"event": "media", "media": {"payload": rng.choice(EDGE_CASE_VALUES)}}
        stream = connect(url, additional_headers=proxied, proxy=None, legacy=True)
        assert not exchange_messages(
            stream, [media, generate_frame(["event", "dtmf"]), {"event": "stop"}]
        )

        with AudioSocketClient(server, registered["id"]) as channel:
            for _ in range(3):
                kind = rng.choice([0x10, 0x10, 0x03, 0x01, 0x12, 0xFF])
                channel.send_frame(kind, rng.randbytes(rng.choice([0, 1, 999])))
            with suppress(OSError):
                channel.socket.shutdown(socket.SHUT_WR)
                while channel.receive_audio():
                    pass
    assert "service/telephony/" not in server.log
