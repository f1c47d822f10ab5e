"""Reading users' data: sources in, counts and row streams out."""
