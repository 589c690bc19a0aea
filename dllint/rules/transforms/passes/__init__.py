"""Passes that draw these rules' facts from a run that has ended."""
