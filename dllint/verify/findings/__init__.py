"""Turns what a run showed into findings, and into rows of the table of loaders."""
