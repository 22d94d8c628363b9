"""What every other package stands on: threads, memory, keys, progress and validation."""
