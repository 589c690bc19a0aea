"""The fix that opens a file or database once in each process."""
