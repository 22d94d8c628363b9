"""Co-occurrence counts, on this machine or on a cluster."""
