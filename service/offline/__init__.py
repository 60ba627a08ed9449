"""Offline evaluation: Alshawi's experiment on a user's files, without a running service."""
