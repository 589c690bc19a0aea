"""Writes a standalone script for one finding, out of the user's own statements."""
