"""A batched, compiled driving simulator."""
