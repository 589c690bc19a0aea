"""The fix that moves a lambda, a nested function or a local class to where a worker can import it."""
