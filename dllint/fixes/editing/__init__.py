"""The tools with which a fix writes its edits in the style of the file."""
