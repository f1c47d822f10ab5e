"""The statistics and optimization, which work on counts and know nothing of files, engines or clocks."""
