"""Multi-armed bandits: rules that serve training, simulation and live use alike."""
