"""An AudioSocket client that simulates Asterisk."""

import socket
import struct
import uuid

from tests.telephony.callers import SILENCE, is_dtmf_digit
from tests.telephony.stream_helpers import split_frames, synthesize_turn

LISTENING_SECONDS = 4


class AudioSocketClient:
    def __init__(self, server, id):
        self.socket = socket.create_connection(("127.0.0.1", server.audiosocket_port), 120)
        self.incoming = self.socket.makefile("rb")
        self.send_frame(0x01, uuid.UUID(id).bytes)

    def send_frame(self, kind, payload):
        self.socket.sendall(struct.pack(">BH", kind, len(payload)) + payload)

    def receive_audio(self):
        """Return the next audio frame, or None at the end of the stream."""
        header = self.incoming.read(3)
        if header in (b"", b"\0\0\0"):
            return None
        assert header == b"\x10\x01\x40", "only 20 ms of audio or the end may be sent"
        return self.incoming.read(320)

    def wait_for_playback(self, is_playing):
        """Wait for a prompt to start if `is_playing`, or else for 100 ms of silence.

        Return False if the socket closes first.
        """
        consecutive_frames = 0
        while consecutive_frames < (1 if is_playing else 5):
            if (audio := self.receive_audio()) is None:
                return False
            consecutive_frames = consecutive_frames + 1 if any(audio) == is_playing else 0
        return True

    def send_turn(self, turn):
        """Send `turn` once the options have been named, in audio time, which outruns playback."""
        if turn != SILENCE:
            self.send_frame(0x10, bytes(2 * 8000 * LISTENING_SECONDS))
        if is_dtmf_digit(turn):
            for key in turn:
                self.send_frame(0x03, key.encode())
            return
        if turn == SILENCE:  # faster than real time, until the no-input timeout
            while any(self.receive_audio() or b""):
                self.send_frame(0x10, bytes(6400))
            return
        for audio in split_frames(synthesize_turn(turn), 320):
            self.send_frame(0x10, audio)
        return

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.incoming.close()
        self.socket.close()
