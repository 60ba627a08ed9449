"""The default algorithm: see `learner.default.kernel_ranker`."""
