"""What every estimator shares: its parameters, its input checks and its saved schema."""
