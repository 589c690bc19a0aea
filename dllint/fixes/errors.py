"""The exception with which a fix is withheld."""


class NoFix(Exception):
    """No fix is right here. The text tells the user why."""
