"""A simulated Twilio caller that parses the prompts and tracks elapsed time.

It answers correctly and in the form that the prompt requests, so every release can parse it.
"""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import numpy as np
import soundfile
from joblib import Memory
from twilio.request_validator import RequestValidator

from harness.routers import RouterClient

TWILIO_TOKEN = "bench-twilio-token"
HOST = "ivr.example.com"

REACTION_SECONDS = 0.4
DTMF_SECONDS = 0.6
ENDPOINT_SECONDS = 0.8
NUMBERS = ["one", "two", "three", "four", "five"]


@Memory(Path.home() / ".cache" / "callrouter-bench" / "flite", verbose=0).cache
def measure_speech_seconds(text: str) -> tuple[float, float]:
    """Return the total and the speech duration, in seconds, of Flite's recording of `text`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "speech.wav")
        subprocess.run(["flite", "-voice", "slt", "-t", text, "-o", path], check=True)
        samples, rate = soundfile.read(path)
    speech_indices = np.flatnonzero(np.abs(samples) > 0.02)
    return len(samples) / rate, float(np.ptp(speech_indices)) / rate if len(speech_indices) else 0.0


def compute_playback_seconds(prompt: str) -> float:
    return sum(
        measure_speech_seconds(sentence)[0]
        for sentence in re.split(r"(?<=[.?]) ", prompt)
        if sentence
    )


@dataclass
class SimulatedCaller:
    id: str
    intended_destination: str
    requests: list[str]
    """One utterance per attempt."""
    waits_for_prompt: bool
    """If false, the caller barges in as soon as their option has played."""
    uses_dtmf: bool
    """Whether the caller answers by DTMF when the prompt offers it."""
    prompts: Mapping[str, str]
    """By destination."""

    seconds: float = 0.0
    request_end_seconds: float = 0.0
    """When the first request ended."""
    turn_count: int = 0
    option_counts: list[int] = field(default_factory=list)
    """The number of options in each question."""
    reached_destination: str = ""

    def run_dialogue(self, router: RouterClient) -> None:
        url, fields = f"https://{HOST}{router.path}/twilio", {}
        while True:
            reply = self._post_webhook(router, url, fields)
            prompt = " ".join(say.text or "" for say in reply.iter("Say"))
            if (gather := reply.find("Gather")) is None:
                self.seconds += compute_playback_seconds(prompt)
                self.reached_destination = reply.findtext("Enqueue") or ""
                return
            url, fields = gather.attrib["action"], self._answer_prompt(prompt)
            self.turn_count += 1
            self.request_end_seconds = self.request_end_seconds or self.seconds - ENDPOINT_SECONDS

    def _answer_prompt(self, prompt: str) -> dict[str, str]:
        options = self._parse_options(prompt)
        if not options:
            self.seconds += compute_playback_seconds(prompt)
            return self._speak_text(self.requests[min(self.turn_count, len(self.requests) - 1)])
        self.option_counts.append(len(options))
        index = (
            list(options).index(self.intended_destination)
            if self.intended_destination in options
            else None
        )
        is_numbered = "press" in prompt.lower()
        if not self.waits_for_prompt and (index is not None or len(options) == 1):
            end = list(options.values())[index or 0]
            # The option's number follows its name.
            end += re.match(r"[^.?]*[.?]" if is_numbered else r"\W?", prompt[end:]).end()
            prompt = prompt[:end]
        self.seconds += compute_playback_seconds(prompt)
        if is_numbered and (self.uses_dtmf or (index is None and len(options) > 1)):
            self.seconds += REACTION_SECONDS + DTMF_SECONDS
            return {"Digits": "9" if index is None else str(index + 1)}
        if index is None or len(options) == 1:
            return self._speak_text("no" if index is None else "yes")
        return self._speak_text(
            NUMBERS[index] if is_numbered else self.prompts[self.intended_destination]
        )

    def _parse_options(self, prompt: str) -> dict[str, int]:
        """Return the destinations offered in `prompt`, each with the end offset of its name."""
        names = {text: name for name, text in self.prompts.items()}
        texts = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        matches = re.finditer(rf"(?:^|about |For |, |or )({texts})(?=[,?])", prompt)
        return {} if "help with" in prompt else {names[each[1]]: each.end() for each in matches}

    def _speak_text(self, text: str) -> dict[str, str]:
        self.seconds += REACTION_SECONDS + measure_speech_seconds(text)[1] + ENDPOINT_SECONDS
        return {"SpeechResult": text}

    def _post_webhook(
        self, router: RouterClient, url: str, fields: dict[str, str]
    ) -> ElementTree.Element:
        fields = {"CallSid": self.id, "From": f"client:{self.id}", "To": "+15550199", **fields}
        signature = RequestValidator(TWILIO_TOKEN).compute_signature(url, fields)
        headers = {"X-Twilio-Signature": signature, "X-Forwarded-Host": HOST}
        parts = urlsplit(url)
        path = f"{parts.path}?{parts.query}".rstrip("?")
        reply = router.server.ivr.post(path, data=fields, headers=headers).raise_for_status()
        return ElementTree.fromstring(reply.content)
