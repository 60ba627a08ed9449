"""Composition root: startup, dependency wiring and shutdown."""
