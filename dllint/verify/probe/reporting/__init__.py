"""Tells the verifier what no prediction asked about: loaders, new failures, and what a slice lacked."""
