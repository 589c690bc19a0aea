"""A trial takes a few batches from a copy of a loader, apart from the program."""
