"""Modules: what each one binds, how imports resolve, and who uses a definition."""
