"""Rules about datasets and their samples."""
