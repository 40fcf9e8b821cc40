"""The papers' experiments: a recipe for each, which ends in checks of its claims."""
