"""The `alternatives` job: searches candidate scores for a less discriminatory rule than the one in use."""
