"""What the pytest flags do."""
