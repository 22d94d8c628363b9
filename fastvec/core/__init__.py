"""What every other package stands on: threads, files, keys and the model container."""
