"""Rules about what reaches a loader's workers."""
