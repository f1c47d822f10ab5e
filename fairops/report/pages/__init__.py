"""One module for each page, and for the sections that only it has."""
