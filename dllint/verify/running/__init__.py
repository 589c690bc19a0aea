"""Starts the user's program or a slice under the probe, follows it, and ends it."""
