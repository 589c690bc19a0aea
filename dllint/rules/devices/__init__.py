"""Rules about models and devices."""
