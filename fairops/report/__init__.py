"""Results as self-contained HTML and as CSV. Knows nothing of where they came from."""
