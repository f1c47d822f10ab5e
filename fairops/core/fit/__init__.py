"""From counts to a predictor, and the evidence of what it does."""
