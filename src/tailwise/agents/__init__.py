"""The agent protocol and the learners."""
