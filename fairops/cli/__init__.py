"""The command line. Each command takes its arguments, calls one job, and prints the result."""
