"""Agents that plan in a posterior over models, and Q-learning to compare them with."""
