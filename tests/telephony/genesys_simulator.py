"""A Genesys Cloud simulator: AudioHook as in its reference code, and the flow in our manual."""

import base64
import hmac
import json
import secrets
import time
import uuid
from contextlib import suppress

from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness.servers import IVR_KEY
from tests.telephony.callers import CallEnded, PlatformSimulator, is_dtmf_digit, is_hang_up
from tests.telephony.stream_helpers import split_frames, synthesize_turn
from tests.telephony.twilio_simulator import HOST

SECRET = base64.b64encode(b"the client secret of the tests").decode()
MEDIA = {"type": "audio", "format": "PCMU", "channels": ["external"], "rate": 8000}
FLOW_FALLBACK = "tel:100"


def build_signed_headers(path, host=HOST, key=IVR_KEY, secret=SECRET, age=0, leave_out=None):
    ids = ("organization", "session", "correlation")
    headers = {f"audiohook-{name}-id": str(uuid.uuid4()) for name in ids} | {"x-api-key": key}
    covered = {"@request-target": path, "@authority": host, **headers}
    covered.pop(leave_out, None)
    created, names = int(time.time()) - age, " ".join(f'"{name}"' for name in covered)
    parameters = (
        f'({names});keyid="{key}";nonce="{secrets.token_urlsafe(18)}";alg="hmac-sha256"'
        f";created={created};expires={created + 30}"
    )
    covered["@signature-params"] = parameters
    text = "\n".join(f'"{name}": {value}' for name, value in covered.items())
    signature = base64.b64encode(hmac.digest(base64.b64decode(secret), text.encode(), "sha256"))
    return headers | {
        "signature-input": f"sig1={parameters}",
        "signature": f"sig1=:{signature.decode()}:",
    }


class AudioHookClient:
    """The client side of one session, with the same validation as Genesys's client."""

    def __init__(self, url, headers):
        self.socket = connect(url, additional_headers=headers, proxy=None, legacy=True)
        self.id, self.seq, self.serverseq = headers["audiohook-session-id"], 0, 0

    def send_message(self, type, **parameters):
        self.seq += 1
        message = {"version": "2", "id": self.id, "type": type, "position": "PT0S"}
        sequence_numbers = {"seq": self.seq, "serverseq": self.serverseq}
        self.socket.send(json.dumps(message | sequence_numbers | {"parameters": parameters}))
        return self.seq

    def open_session(self, conversation, ani="", media=(MEDIA,), **variables):
        participant = {"id": str(uuid.uuid4()), "ani": ani, "aniName": "", "dnis": "+15550199"}
        call = {"conversationId": conversation, "participant": participant}
        self.send_message("open", **call, media=list(media), inputVariables=variables)
        return self.receive_message()

    def receive_message(self):
        """Return the next audio frame or validated JSON message."""
        frame = self.socket.recv(120)
        if isinstance(frame, bytes):
            assert 0 < len(frame) <= 64_000
            return frame
        message = json.loads(frame)
        assert set(message) == {"version", "id", "type", "seq", "clientseq", "parameters"}
        assert (message["version"], message["id"]) == ("2", self.id)
        assert message["seq"] == self.serverseq + 1 and message["clientseq"] <= self.seq
        self.serverseq += 1
        return message

    def wait_for_message(self, type):
        while isinstance(message := self.receive_message(), bytes) or message["type"] != type:
            pass
        return message

    def close_session(self, reason):
        self.send_message("close", reason=reason)
        self.wait_for_message("closed")
        self.socket.close()
        assert self.socket.close_code == 1000


class GenesysSimulator(PlatformSimulator):
    def run(self):
        self.barge_in_count, inputs = 0, dict(self.attributes)
        while outputs := self.call_audio_connector(inputs):
            assert all(isinstance(value, str) for value in outputs.values())
            transfer_data = {
                name: outputs[name]
                for name in ("destination", "concepts", "transcript", "fields", "attributes")
            }
            transfer_data["call_id"] = outputs["callId"]
            if outputs["step"] != "transfer":
                self.caller.end_call(outputs["step"], transfer_data)
            extension = outputs["extension"] and f";ext={outputs['extension']}"
            if self.caller.record_transfer(
                f"{outputs['scheme']}:{outputs['address']}{extension}", transfer_data
            ):
                raise CallEnded
            inputs = {"state": outputs["state"]}
        self.caller.record_transfer(FLOW_FALLBACK)
        raise CallEnded

    def connect_client(self, **signing):
        path = f"{self.router.path}/genesys"
        headers = build_signed_headers(path, **signing) | {"X-Forwarded-Host": HOST}
        return AudioHookClient(f"ws{next(self.servers).url[4:]}{path}", headers)

    def call_audio_connector(self, inputs):
        """Return the action's output variables for `inputs`, or None for its failure path."""
        with suppress(InvalidStatus, ConnectionClosed):
            client = self.connect_client()
            opened = client.open_session(self.caller.id, f"tel:{self.caller.number}", **inputs)
            assert (opened["type"], opened["parameters"]) == ("opened", {"media": [MEDIA]})
            disconnect_parameters = self.run_dialogue(client)
            client.close_session("disconnect")
            return (
                disconnect_parameters["outputVariables"]
                if disconnect_parameters["reason"] == "completed"
                else None
            )
        return None

    def run_dialogue(self, client):
        prompt = b""
        while True:
            message = client.receive_message()
            if isinstance(message, bytes):
                prompt += message
                if len(message) < 64_000:
                    self.respond_to_prompt(client, len(prompt) / 8000)
                    prompt = b""
            elif message["type"] == "disconnect":
                return message["parameters"]
            else:
                assert message["parameters"] == {"entities": [{"type": "barge_in", "data": {}}]}
                self.barge_in_count += 1

    def respond_to_prompt(self, client, seconds):
        client.send_message("playback_started")
        client.send_message("playback_completed")
        if not self.caller.turns:
            return
        turn = self.caller.pop_turn()
        if is_dtmf_digit(turn):
            for key in turn:
                client.send_message("dtmf", digit=key)
            return
        for audio in split_frames(synthesize_turn(turn, seconds, "mulaw"), 1600):
            client.socket.send(audio)
        if is_hang_up(turn):
            client.close_session("end")
            raise CallEnded
