"""Queries about single files, with their cache and the processes that answer them."""
