"""The regression benchmark. docs/measurements/regression.md describes it."""
