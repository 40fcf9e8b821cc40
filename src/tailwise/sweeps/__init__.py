"""Many runs from one file: grids and tuning, on this machine or on a Ray cluster."""
