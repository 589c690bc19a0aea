"""Images and the transforms that prepare them."""
