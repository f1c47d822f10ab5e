"""From a location to a fixed snapshot of a table, with one module for each format."""
