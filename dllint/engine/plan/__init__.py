"""Chooses the roots, and the order in which they run."""
