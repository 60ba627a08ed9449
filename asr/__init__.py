"""Automatic speech recognition (ASR): audio decoding, endpointing, words and phones."""

import os

# ONNX Runtime sends telemetry unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
