"""A Twilio simulator based on its documentation: signed webhooks, TwiML and Media Streams."""

import base64
import hmac
import json
import re
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode, urlsplit
from xml.etree import ElementTree

from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.telephony.callers import (
    SILENCE,
    CallEnded,
    PlatformSimulator,
    is_dtmf_digit,
    is_hang_up,
    parse_sip_headers,
)
from tests.telephony.stream_helpers import split_frames, synthesize_turn

TOKEN = "test-twilio-token"
HOST = "ivr.example.com"
FLOW_URL = "https://flow.example.com/next"


def compute_signature(url, fields, token=TOKEN):
    text = url + "".join(name + fields[name] for name in sorted(fields))
    return base64.b64encode(hmac.digest(token.encode(), text.encode(), "sha1")).decode()


class TwilioSimulator(PlatformSimulator):
    """Signs for https://`HOST`, whose proxy passes each request on to a server on loopback."""

    number = None
    """`From`, if it is not the caller's own number."""
    query = f"?return={FLOW_URL}"

    def run(self):
        webhook = f"https://{HOST}{self.router.path}/twilio{self.query}"
        webhook += f"&{urlencode(self.attributes)}" if self.attributes else ""
        verbs = self.post_webhook(webhook, CallStatus="ringing")
        while verbs:
            verb = verbs.pop(0)
            next_verbs = getattr(self, verb.tag.lower())(verb)
            verbs = verbs if next_verbs is None else next_verbs
        assert self.caller.dialled_targets[self.caller.busy_count :], "the call was dropped"
        raise CallEnded

    def post_webhook(self, url, **fields):
        defaults = {"CallSid": self.caller.id, "FromCity": "", "To": "+15550199"}
        defaults |= {"From": self.number or self.caller.number, "CallStatus": "in-progress"}
        fields = defaults | fields
        local_url, headers = self.build_proxy_request(url, fields)
        reply = self.http.post(local_url, data=fields, headers=headers)
        assert reply.status_code == 200, reply.text
        assert reply.headers["content-type"].startswith("text/xml")
        document = ElementTree.fromstring(reply.content)
        assert document.tag == "Response"
        return list(document)

    def build_proxy_request(self, url, fields):
        parts = urlsplit(url)
        assert parts.netloc == HOST
        local_url = next(self.servers).url + url.partition(HOST)[2]
        return local_url, {
            "X-Twilio-Signature": compute_signature(url, fields),
            "X-Forwarded-Host": HOST,
        }

    def say(self, verb):
        self.caller.prompts.append(verb.text)

    def pause(self, verb):
        assert int(verb.get("length")) > 0

    def redirect(self, verb):
        if verb.text.startswith(FLOW_URL):
            self.caller.end_call("return", parse_qsl(urlsplit(verb.text).query))
        return self.post_webhook(verb.text)

    def hangup(self, verb):
        self.caller.end_call("hang_up")

    def gather(self, verb):
        assert int(verb.get("timeout")) > 0, "warning 13313"
        for nested in verb:
            self.say(nested)
        turn = self.caller.pop_turn()
        if is_hang_up(turn):
            assert not self.post_webhook(verb.get("action"), CallStatus="completed")
            raise CallEnded
        if is_dtmf_digit(turn):
            digits = turn[: int(verb.get("numDigits", 99))].removesuffix(verb.get("finishOnKey"))
            return self.post_webhook(verb.get("action"), Digits=digits)
        if turn != SILENCE and "speech" in verb.get("input"):
            text = getattr(turn, "text", turn)
            return self.post_webhook(verb.get("action"), SpeechResult=f"{text}.", Confidence="0.9")
        return None

    def connect(self, verb):
        url = verb.find("Stream").get("url")
        assert url.startswith("wss://") and "?" not in url
        self.prompt_seconds, self.last_turn = 0, None
        local_url, headers = self.build_proxy_request(url, {})
        media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
        with (
            suppress(InvalidStatus, ConnectionClosed),
            connect(f"ws{local_url[4:]}", additional_headers=headers, proxy=None) as self.socket,
        ):
            self.socket.send(json.dumps({"event": "connected", "protocol": "Call"}))
            self.send_event(
                "start", callSid=self.caller.id, tracks=["inbound"], mediaFormat=media_format
            )
            self.run_stream()
        if is_hang_up(self.last_turn):
            raise CallEnded

    def run_stream(self):
        self.send_turn()
        raise AssertionError(f"Twilio was sent {self.socket.recv(120)}")

    def send_event(self, event, **fields):
        self.socket.send(json.dumps({"event": event, "streamSid": "MZ1", event: fields}))

    def send_turn(self):
        turn = self.last_turn = self.caller.pop_turn()
        if is_dtmf_digit(turn):
            for key in turn:
                self.send_event("dtmf", track="inbound_track", digit=key)
            return None
        for audio in split_frames(synthesize_turn(turn, self.prompt_seconds, "mulaw"), 160):
            self.send_event("media", track="inbound", payload=base64.b64encode(audio).decode())
        return is_hang_up(turn) and self.send_event("stop", callSid=self.caller.id)

    def dial(self, verb):
        [noun] = verb
        if noun.tag == "Sip":
            target, _, headers = noun.text.partition("?")
            assert len(headers) < 1024, "warning 21227"
            transfer_data = parse_sip_headers(parse_qsl(headers))
        elif noun.tag == "Client":
            target = f"client:{noun.findtext('Identity')}"
            transfer_data = {
                element.get("name"): element.get("value") for element in noun.findall("Parameter")
            }
        else:
            self.caller_id = verb.get("callerId", self.number or self.caller.number)
            assert re.fullmatch(r"\+\d{8,15}", self.caller_id), "error 13214"
            extension = noun.get("sendDigits", "").replace("ww", ";ext=")
            target, transfer_data = f"tel:{noun.text}{extension}", {}
        answered = self.caller.record_transfer(target, transfer_data)
        if answered and noun.get("url"):
            [whisper] = self.post_webhook(
                noun.get("url"), ParentCallSid=self.caller.id, CallSid="CA2"
            )
            self.caller.whisper = whisper.text
        if not answered and noun.get("url"):  # the agent hangs up during the whisper
            return self.report_outcome(verb, DialCallStatus="completed", DialBridged="false")
        failure = "busy" if len(self.caller.dialled_targets) % 2 else "no-answer"
        return self.report_outcome(verb, DialCallStatus="completed" if answered else failure)

    def enqueue(self, verb):
        if self.caller.record_transfer(f"queue:{verb.text}"):
            return self.report_outcome(verb, QueueResult="bridged")
        self.queued_seconds = 0
        for _ in range(100):
            for element in self.post_webhook(
                verb.get("waitUrl"), QueueTime=str(self.queued_seconds)
            ):
                if element.tag == "Leave":
                    return self.report_outcome(verb, QueueResult="leave")
                self.queued_seconds += int(element.get("length", 0))
        raise AssertionError("the caller is queued for ever")

    def report_outcome(self, verb, **outcome):
        return self.post_webhook(verb.get("action"), **outcome) if verb.get("action") else None


class DuplexTwilioSimulator(TwilioSimulator):
    """With `twilio_hearing` at `duplex`."""

    def run_stream(self):
        self.clear_count = 0
        while True:
            message = json.loads(self.socket.recv(120))
            assert message["streamSid"] == "MZ1"
            if message["event"] == "media":
                self.prompt_seconds = len(base64.b64decode(message["media"]["payload"])) / 8000
            elif message["event"] == "clear":
                self.clear_count += 1
            else:
                self.send_event("mark", **message["mark"])
                if self.caller.turns:
                    self.send_turn()
