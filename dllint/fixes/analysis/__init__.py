"""What fixes know of the code that they edit: names, uses, and where values go."""
