"""Agents that learn return distributions with neural networks, and their parts."""
