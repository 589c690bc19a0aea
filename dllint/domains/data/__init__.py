"""Datasets, their samples, and the batches that are made of those."""
