"""Checks loaders of the calling process, for `check_loader`, `check_loaders` and the pytest plugin."""
