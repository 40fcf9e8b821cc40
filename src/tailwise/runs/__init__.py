"""Training, evaluation, and the folders that hold runs."""
