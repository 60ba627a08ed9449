"""Runs the dialogue over full-duplex audio, with echo suppression and barge-in on every prompt."""

import asyncio
import math
import time
from dataclasses import dataclass

import numpy as np
from fastapi import WebSocketDisconnect

from callrouter.asr.echo import EchoSuppressor
from callrouter.asr.recognition import SAMPLE_RATE, Samples
from callrouter.service.dialogue import events
from callrouter.service.dialogue.numbers import parse_keyed_digits
from callrouter.service.dialogue.steps import (
    EXTENSION_KEY_TIMEOUT_SECONDS,
    FINISH_KEY,
    CollectStep,
    DialogueStep,
    ListenStep,
    OutcomeStep,
    QuestionStep,
    ReadBackStep,
)
from callrouter.service.dialogue_manager.inputs import SpeechInput
from callrouter.service.dialogue_manager.manager import TURN_TIMEOUT_SECONDS, DialogueManager
from callrouter.service.dialogue_manager.turn_recognition import TurnRecognition
from callrouter.service.domain import limits
from callrouter.service.pipeline.answer_recognition import start_answer_model_build
from callrouter.service.streaming.utterance_collector import StreamAudioFormat, UtteranceCollector
from callrouter.service.telephony import tts
from callrouter.service.telephony.barge_in import PromptTiming
from callrouter.service.telephony.channel import ChannelClosed, MediaChannel
from callrouter.service.telephony.stream import compute_stream_timeout

MAX_REPLAYS = 2
"""How often a question that a premature answer interrupts is played again."""


async def run_dialogue(
    channel: MediaChannel, manager: DialogueManager, step: DialogueStep
) -> OutcomeStep:
    """Run turns on `channel` from `step`, and return the first step that is not a question.

    The prompt of the returned step has not been played.
    """
    start_answer_model_build(manager.replica.pipeline.models)  # while the greeting plays
    runner = TurnRunner(channel, manager)
    while isinstance(step, QuestionStep):
        step = await runner.run_turn(step, await synthesize_prompt(manager, step))
    return step


async def synthesize_prompt(manager: DialogueManager, step: DialogueStep) -> bytes:
    """Return the prompt of `step` as synthesized audio."""
    return await tts.synthesize_speech(
        manager.service.options.voice, step.locale, step.sentences, isinstance(step, ReadBackStep)
    )


@dataclass(frozen=True)
class _SpokenRequest:
    step: QuestionStep
    samples: Samples


class TurnRunner:
    """Takes the turns of one call on a media channel."""

    def __init__(self, channel: MediaChannel, manager: DialogueManager) -> None:
        self._channel, self._manager = channel, manager
        self._echo_suppressor = EchoSuppressor()
        self._previous_step: QuestionStep | None = None
        self._previous_digit = ""
        self._previous_request: _SpokenRequest | None = None
        """The previous turn, if it was a spoken request, which the caller may still continue."""

    async def run_turn(self, step: QuestionStep, prompt: bytes) -> DialogueStep:
        """Play `prompt` with barge-in, collect speech or DTMF, and return the step after `step`."""
        timing = PromptTiming.from_step(step, tts.get_duration_seconds(prompt), self._previous_step)
        request, self._previous_request = self._previous_request, None
        self._previous_step = step
        timeout_seconds = tts.get_duration_seconds(prompt) + step.no_input_timeout_seconds
        for _ in range(MAX_REPLAYS + 1):
            with self._manager.create_collector(
                step, self._channel.audio_format, timeout_seconds, self._echo_suppressor
            ) as collector:
                try:
                    digit, onset_seconds = await self._collect_input(
                        step, prompt, timing, collector
                    )
                except (ChannelClosed, WebSocketDisconnect):
                    self._manager.session_log.log_hang_up(step.state)
                    raise
                self._previous_digit = digit
                if digit:
                    return await self._manager.process_turn(step.state, events.DtmfInput(digit))
                recognition = asyncio.create_task(collector.get_result())
                started_at = time.monotonic()
                await asyncio.wait([recognition], timeout=TURN_TIMEOUT_SECONDS)
                elapsed_seconds = time.monotonic() - started_at
                if not recognition.done() or recognition.exception():
                    return await self._manager.complete_turn(step, recognition, elapsed_seconds)
                event = recognition.result().event
                if request and timing.is_continuation(recognition.result(), onset_seconds):
                    return await self._continue_request(request, step, collector.get_utterance())
                if not timing.is_premature(event, onset_seconds):
                    if isinstance(event, events.RoutingRequest) and collector.has_speech_started:
                        self._previous_request = _SpokenRequest(step, collector.get_utterance())
                    return await self._manager.complete_turn(step, recognition, elapsed_seconds)
        return await self._manager.process_turn(step.state, events.NoInput())

    async def _collect_input(
        self,
        step: QuestionStep,
        prompt: bytes,
        timing: PromptTiming,
        collector: UtteranceCollector[TurnRecognition],
    ) -> tuple[str, float]:
        """Return the DTMF digit, if any, and the playback position at which speech began."""
        channel, onset_seconds = self._channel, None
        self._echo_suppressor.start_prompt(StreamAudioFormat("pcm").decode_samples(prompt))
        async with (
            asyncio.timeout(compute_stream_timeout(collector.no_input_timeout_seconds)),
            channel.collect_input(prompt),
        ):
            while not collector.is_done:
                received = await channel.receive_input()
                if isinstance(received, str) and isinstance(step, CollectStep):
                    return await self._collect_keys(received, step.no_input_timeout_seconds), 0
                if isinstance(received, str):
                    if timing.accepts_digit(
                        received, self._previous_digit, channel.playback_seconds
                    ):
                        return await self._collect_extension(received, step), 0
                elif step.accepts_speech:
                    await collector.append_audio(received)
                else:  # silence only advances the no-input timer
                    await collector.append_audio(
                        channel.silent_sample * (len(received) // len(channel.silent_sample))
                    )
                if collector.has_speech_started and onset_seconds is None:
                    onset_seconds = channel.playback_seconds
                    self._echo_suppressor.stop_prompt()
                    await channel.stop_playback()
        return "", np.inf if onset_seconds is None else onset_seconds

    async def _collect_extension(self, key: str, step: QuestionStep) -> str:
        """Return `key`, with the keys that follow if it can start an extension at `step`."""
        if isinstance(step, ListenStep) and key in step.extension_keys:
            return await self._collect_keys(key, EXTENSION_KEY_TIMEOUT_SECONDS, step.max_key_count)
        return key

    async def _collect_keys(
        self, keys: str, timeout_seconds: int, max_digit_count: float = math.inf
    ) -> str:
        """Return `keys` and the keys that follow.

        They end with "#", with a pause of `timeout_seconds`, or at `max_digit_count` digits.
        """
        channel, pause_bytes = self._channel, 0
        timeout_bytes = timeout_seconds * tts.TTS_SAMPLE_RATE * len(channel.silent_sample)
        await channel.stop_playback()
        while (
            pause_bytes < timeout_bytes
            and FINISH_KEY not in keys
            and len(parse_keyed_digits(keys)) < max_digit_count
        ):
            if isinstance(received := await channel.receive_input(), bytes):
                pause_bytes += len(received)
            elif len(keys) < limits.MAX_DTMF_KEYS:
                keys, pause_bytes = keys + received, 0
        return keys

    async def _continue_request(
        self, request: _SpokenRequest, current_step: QuestionStep, samples: Samples
    ) -> DialogueStep:
        """Take the turn of `request` again, as a new call with `samples` appended."""
        manager = self._manager
        state = request.step.state.copy_with(turn=current_step.state.turn)
        speech = np.concatenate([request.samples, samples])
        speech = speech[-limits.MAX_AUDIO_SECONDS * SAMPLE_RATE :]
        self._previous_request, self._previous_step = _SpokenRequest(request.step, speech), None
        return await manager.process_turn(state, SpeechInput(speech))
