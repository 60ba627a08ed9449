"""The routing pipeline: speech recognition, word scoring, redaction, encoding and ranking.

It does not depend on Redis, so offline replay runs it too.
"""
