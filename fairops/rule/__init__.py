"""A predictor as a polars expression and as SQL, its only two forms."""
