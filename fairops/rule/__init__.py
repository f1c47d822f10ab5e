"""A predictor as a polars expression and as SQL, and how a row finds its rule."""
