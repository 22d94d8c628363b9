"""What every estimator shares: its options, its input checks, and its saving and loading."""
