"""Applies finished fixes to files, and follows locations through them."""
