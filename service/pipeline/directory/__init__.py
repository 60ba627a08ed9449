"""Detects a request for a named person, and finds the name in a directory."""
