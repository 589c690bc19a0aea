"""The main guard. What stays outside it runs again in every spawned process, and the rest in none.

Outside stay imports, definitions, process settings, constants, names that other files import, and whatever
computes the globals that other processes read. The fix is withheld if that code writes files, prints, calls
a library not known to be harmless, gives each process another value, or depends on what the program changes
later.
"""
