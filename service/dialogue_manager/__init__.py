"""Runs dialogues for every platform: recognition, the policy and storage, turn by turn."""
