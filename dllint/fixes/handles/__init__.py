"""The fix that opens a file or database once in each process.

It is withheld for a file that is written, passed in, configured after opening or read on from an earlier
position. It is also withheld if other code manages the attribute, a failure to open is caught, or the
program removes files or changes folder while a loader may start.
"""
