"""The top-level calls, and the catalogue of names that they accept."""
