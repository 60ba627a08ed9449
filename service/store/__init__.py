"""Persistence layer on Redis."""
