"""Kills the service, a recognizer, Redis and the background process in turn, under load."""

import argparse
import tempfile

from threadpoolctl import threadpool_limits

from harness.crashes import run_crash_test

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", required=True, help="a Vosk model directory")
parser.add_argument("--rounds", type=int, default=100)
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
    trials = run_crash_test(directory, arguments.model, arguments.rounds)
print(f"{arguments.rounds} kills. Each of {trials} acknowledged trials is stored once, and the")
print("service answers exactly as a model that learned them without a crash.")
