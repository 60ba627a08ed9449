"""Conversion of data that an earlier release stored. No other module knows of old formats.

Redis is converted once at startup (`redis_layout`) and an archive on import (`archives`), both
with the functions in `formats`. Model checkpoints are converted by `callrouter.learner.migration`.
"""
