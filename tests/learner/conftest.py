from functools import cache

import numpy as np
import pytest

from callrouter.learner.encoder import Encoder
from callrouter.learner.trial import Policy, Trial, Utterance


class CallSimulator:
    """Synthetic callers: each topic has a random centroid and its own keyword."""

    def __init__(self, topics=8, noise=1.0, seed=0):
        self.random = np.random.default_rng(seed)
        self.noise = noise
        self.names = [f"d{i}" for i in range(topics)]
        self.centroids = {}

    def generate_utterance(self, topic):
        centroid = self.centroids.setdefault(topic, self.random.normal(size=64))
        vector = centroid + self.noise * self.random.normal(size=64)
        words = [f"w{i}" for i in self.random.integers(200, size=4)]
        if self.random.random() < 0.3:
            words.append(f"about{topic}")
        phones = tuple(self.random.choice(["K", "AA", "R", "D", "S"], 6).tolist())
        vector = (vector / np.linalg.norm(vector)).astype(np.float32)
        return Utterance(tuple(words), phones, vector=vector)

    def train_model(self, model, examples_per_class=3):
        for name in self.names:
            for _ in range(examples_per_class):
                model.learn(Trial(self.generate_utterance(name), name), 3)
        return model

    def simulate_call(self, model, policy=None, topic=None, expected=None):
        """Simulate one call, with feedback if prompted. Return (decision, top-1 correctness)."""
        policy = policy or Policy()
        topic = topic or self.names[self.random.integers(len(self.names))]
        expected, utterance = expected or topic, self.generate_utterance(topic)
        decision = model.decide(utterance, policy, self.names, self.random.random())
        offered = tuple(option.destination for option in decision.options)
        if decision.action == "offer":
            chosen = expected if expected in offered else None
            model.learn(Trial(utterance, chosen, offered, decision.weight), policy.k)
        return decision, offered[0] == expected


@pytest.fixture(scope="session")
def make_simulator():
    return CallSimulator


@pytest.fixture(scope="session")
def encoder():
    return Encoder()


@pytest.fixture(scope="session")
def encode_text(encoder):
    return cache(lambda text: Utterance(tuple(text.split()), vector=encoder.encode(text.split())))
