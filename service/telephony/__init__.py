"""Adapters that expose the dialogue and live audio to each telephony platform."""
