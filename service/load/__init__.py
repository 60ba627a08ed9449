"""Load testing: replays recorded calls against a running service."""
