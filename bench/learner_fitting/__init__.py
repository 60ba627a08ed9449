"""Fits the default learner's weights, and ablates its features."""
