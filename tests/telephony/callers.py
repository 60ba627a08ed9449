"""A scripted caller, and the base class of the platform simulators."""

import itertools
import secrets
import uuid
from dataclasses import dataclass

import httpx2

SILENCE, HANG_UP = "(silence)", "(hangs up)"


class CallEnded(Exception):
    """The call is over."""


@dataclass(frozen=True)
class TruncatedSpeech:
    """Speech followed by a hang-up before the endpoint."""

    text: str


@dataclass(frozen=True)
class DelayedSpeech:
    """Speech that starts after `seconds` of silence."""

    seconds: int
    text: str


class ScriptedCaller:
    """Supplies one turn after each prompt: a DTMF digit, a sentence, `SILENCE` or `HANG_UP`."""

    def __init__(self, turns, busy_count):
        self.id = uuid.uuid4().hex
        self.number = f"+1555{secrets.randbelow(10**7):07}"
        self.turns = list(turns)
        self.busy_count = busy_count
        self.prompts = []
        self.dialled_targets = []
        self.transfer_data = {}
        """What the platform passed on to the latest agent, or to its own flow."""
        self.whisper = None
        self.final_step = None
        """`hang_up` or `return`, if the dialogue ended in one of those."""

    def pop_turn(self):
        while callable(turn := self.turns.pop(0)):
            turn()  # a callable turn is a mid-call side effect
        return turn

    def end_call(self, final_step, transfer_data=()):
        self.final_step, self.transfer_data = final_step, dict(transfer_data)
        raise CallEnded

    def record_transfer(self, target, transfer_data=()):
        """Record a transfer to `target` and return whether it is answered.

        The first `busy_count` transfers are not.
        """
        self.dialled_targets.append(target)
        self.transfer_data = dict(transfer_data)
        return len(self.dialled_targets) > self.busy_count


def parse_sip_headers(headers):
    """Return the X-Callrouter-* `headers`, keyed by their channel variable names."""
    callrouter_headers = {
        name.lower(): value for name, value in headers if name.startswith("X-Callrouter-")
    }
    return {
        name[len("x-callrouter-") :].replace("-", "_"): value
        for name, value in callrouter_headers.items()
    }


def is_hang_up(turn):
    return turn == HANG_UP or isinstance(turn, TruncatedSpeech)


def is_dtmf_digit(turn):
    """Return whether `turn` is one DTMF key, or several that end with "#"."""
    return isinstance(turn, str) and (len(turn) == 1 or turn.endswith("#"))


class PlatformSimulator:
    """Each request goes to the next of `servers`, as through a load balancer."""

    attributes = ()
    """The (`attribute_NAME`, value) pairs that the platform gives with a new call."""

    def __init__(self, router, servers=None):
        self.router = router
        self.servers = itertools.cycle(servers or [router.server])

    def place_call(self, *turns, busy_count=0, allow_unused_turns=False):
        self.caller = ScriptedCaller(turns, busy_count)
        with httpx2.Client(timeout=120, trust_env=False, verify=False) as self.http:
            try:
                self.run()
            except CallEnded:
                assert allow_unused_turns or not self.caller.turns, "the call ended too soon"
        return self.caller

    def pop_turn(self):
        """Return the next turn, or raise `CallEnded` without sending it if it is a hang-up."""
        turn = self.caller.pop_turn()
        if is_hang_up(turn):
            raise CallEnded
        return turn

    def list_calls(self):
        """Return the router's records for the latest caller, oldest first."""
        calls = reversed(self.router.get("/calls")["calls"])
        return [call for call in calls if call["reference"] == self.caller.id]


class Recorder:
    """A PBX that ends a recording after 2 s of silence, whether or not the caller has begun."""

    def __init__(self, turn):
        self.turn = turn
        self.remaining_silence_seconds = {SILENCE: 3600}.get(
            turn, turn.seconds if isinstance(turn, DelayedSpeech) else 0
        )

    def get_next_recording(self):
        """Return the DTMF digit or text of the next recording, or an empty string for silence."""
        self.remaining_silence_seconds -= 2
        return "" if self.remaining_silence_seconds >= 0 else getattr(self.turn, "text", self.turn)
