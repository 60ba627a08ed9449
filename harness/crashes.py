"""Fault injection: kill each component under load, and verify exactly-once storage of trials."""

import contextlib
import itertools
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil

from callrouter.learner.encoder import Encoder
from callrouter.learner.model import RoutingModel
from callrouter.learner.priors import Priors
from callrouter.learner.trial import Policy, Trial
from callrouter.service.pipeline.preprocessing import Preprocessor
from harness import stores
from harness.routers import BANK_EXAMPLES, RouterClient, build_utterance_body
from harness.servers import Server, find_free_port, wait_until
from harness.speech import synthesize_speech

COMPONENTS = ("service", "asr.worker", "redis-server", "service.maintenance")
SENTENCES = [(text, name) for name, texts in BANK_EXAMPLES.items() for text in texts]


class TrafficGenerator:
    """Generates calls and examples, and retries each write until it is acknowledged."""

    def __init__(self, router):
        self.router = router
        self.acknowledged = {}
        self.stopped = threading.Event()

    def run(self, seed):
        rng = random.Random(seed)
        while not self.stopped.is_set():
            text, name = rng.choice(SENTENCES)
            if rng.random() < 0.03:
                headers = {"Idempotency-Key": uuid.uuid4().hex}
                reply = self._post_with_retry(
                    f"/destinations/{name}/examples", headers=headers, **build_utterance_body(text)
                )
                self.acknowledged[reply["example_id"]] = name
                continue
            # The thread with seed 0 sends audio, to keep a recognizer busy.
            filler_words = " ".join(
                rng.sample(["so", "well", "hello", "please", "today", "now"], 2)
            )
            call = self._post_with_retry(
                "/calls",
                **build_utterance_body(
                    synthesize_speech(text) if seed == 0 else f"{filler_words} {text}"
                ),
            )
            if call["recorded"]:
                offered = [option["destination"] for option in call["options"]]
                choice = name if name in offered and rng.random() < 0.9 else None
                self._post_with_retry(
                    f"/calls/{call['call_id']}/choice", json={"destination": choice}
                )
                self.acknowledged[call["call_id"]] = choice

    def _post_with_retry(self, path, **arguments):
        def try_post():
            with contextlib.suppress(httpx2.TransportError):
                reply = self.router.request("POST", path, **arguments)
                assert reply.is_success or reply.status_code == 503, reply.text
                return reply.is_success and reply.json()

        return wait_until(try_post)


def kill_component(server, component):
    """Send SIGKILL to `component`, one of `COMPONENTS`. Only the main service needs restarting."""
    if component == "service":
        server.process.kill()
        server.process.wait()
        server.start()
        return

    def kill_child():
        for child in psutil.Process(server.process.pid).children():
            with contextlib.suppress(psutil.Error):
                if component in " ".join(child.cmdline()):
                    child.kill()
                    return True
        return False

    wait_until(kill_child)


def run_crash_test(directory, vosk_model, round_count):
    """Kill `round_count` components in rotation, and return the acknowledged trial count.

    Raises AssertionError if the stored trials or the rankings differ from a crash-free run.
    """
    rng = random.Random(0)
    with Server(directory, "--model", vosk_model, "--port", find_free_port()) as server:
        router = RouterClient(server).update_settings(k=2, retained_calls=200_000).add_examples()
        traffic = TrafficGenerator(router)
        with ThreadPoolExecutor(3) as threads:
            callers = [threads.submit(traffic.run, seed) for seed in range(3)]
            try:
                for component in itertools.islice(itertools.cycle(COMPONENTS), round_count):
                    target_count = len(traffic.acknowledged) + 10
                    wait_until(
                        lambda target_count=target_count: len(traffic.acknowledged) > target_count
                    )
                    time.sleep(rng.uniform(0, 0.3))
                    kill_component(server, component)
            finally:
                traffic.stopped.set()
            for caller in callers:
                caller.result()
        wait_until(lambda: router.request("GET").is_success)
        assert router.wait_until_idle().post_call(synthesize_speech("i lost my card"))["words"]
        _verify_trials(router, traffic.acknowledged)
    return len(traffic.acknowledged)


def _verify_trials(router, acknowledged):
    redis = router.server.redis()
    trials = stores.read_trials(redis, router.name)
    names = {f"d{index}": name for index, name in enumerate(BANK_EXAMPLES, 1)}
    stored = {trial.id: names.get(trial.chosen) for trial in trials[len(SENTENCES) :]}
    assert stored == acknowledged
    assert router.get()["trials"] == len(trials)
    assert stores.read_accumulators(redis, router.name) == stores.compute_accumulators(trials)

    reference_model, preprocessor = RoutingModel(), Preprocessor(Encoder())
    priors = Priors.from_titles(
        {id: [name] for id, name in names.items()}, preprocessor.encoder, preprocessor.tokenize_text
    )
    for trial in trials:
        offer = () if trial.is_example else (trial.offered, trial.weight)
        reference_model.learn(Trial(trial.utterance, trial.chosen, *offer), trial.k)
    for probe in ("my card is gone", "money left", "closing time"):
        utterance = preprocessor.process_text(probe).utterance
        expected = reference_model.decide(utterance, Policy(2), list(names), priors=priors).options
        [options] = router.get_rankings([probe])
        assert [(option["destination"], option["probability"]) for option in options] == [
            (names[option.destination], option.probability) for option in expected
        ]
