"""Values, guards and the state of a run. Nothing here evaluates code."""
