import importlib.util

# Without importing them, which takes seconds.
if not all(importlib.util.find_spec(name) for name in ("torch", "torchvision", "h5py", "lmdb")):
    collect_ignore_glob = ["test_*.py", "*/test_*.py"]
