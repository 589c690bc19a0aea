"""Code that is found by name at run time: installed packages, lookups and registries."""
