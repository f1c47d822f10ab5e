"""The maths, on counts. Knows nothing of files, engines or clocks."""
