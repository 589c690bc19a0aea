"""Rules that compare training with evaluation."""
