"""From files to definitions: discovery, decoding, the outline, parsing and positions."""
