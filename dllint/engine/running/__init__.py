"""Runs the planned roots."""
