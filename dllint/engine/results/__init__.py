"""From the results of roots to findings and the table of loaders."""
