"""Rules about a loader's arguments."""
