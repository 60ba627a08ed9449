"""Asterisk's dialplan requests and AudioSocket."""
