"""Stochastic gradient descent on embedding rows: schedule, objectives and parallel engines."""
