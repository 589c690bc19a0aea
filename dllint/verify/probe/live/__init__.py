"""The probe's part of `verify/live/`, which runs in the process that calls dllint."""
