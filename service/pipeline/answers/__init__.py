"""Interpretation of a caller's answer to a question: tokens, negation, features and classifier."""
