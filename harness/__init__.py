"""Helpers that tests and benchmarks share: servers, clients, fault injection and speech."""
