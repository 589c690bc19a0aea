"""Built-in functions, and the parts of the standard library that pass values along."""
