"""The dialogue state machine and its prompts. This package performs no I/O."""
