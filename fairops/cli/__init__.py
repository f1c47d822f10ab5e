"""Arguments in, one job called, result shown."""
