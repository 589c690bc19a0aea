"""The abstract interpreter. It knows Python, and learns of libraries only through `Knowledge`."""
