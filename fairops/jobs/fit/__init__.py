"""The `fit` job: counts a scored population, solves for the best rule, and stores it as a version."""
