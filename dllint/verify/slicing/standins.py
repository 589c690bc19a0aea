"""The helpers that a slice may call. Each is written into the script only if it is used."""

HELPERS: dict[str, str] = {}

HELPERS["Absent"] = '''
class Absent:
    """Stands in for a value that needs the data, or an argument that nothing supplies."""

    def __call__(self, *args, **kwargs):
        return self

    __getitem__ = __enter__ = __eq__ = __ne__ = __truediv__ = __call__
    __hash__ = object.__hash__

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __iter__(self):
        yield self

    def __len__(self):
        return 1

    def __fspath__(self):
        return "absent"

    def __exit__(self, *details):
        pass

    def __bool__(self):
        raise TypeError("an Absent value is neither true nor false")
'''

HELPERS["ABSENT"] = "ABSENT = Absent()"

HELPERS["stand_in_path"] = '''
def stand_in_path(name):
    """A path in a new temporary folder, which goes when the script ends."""
    import atexit, os, shutil, tempfile

    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return os.path.join(folder, name)
'''


def _file(kind: str, name: str, *lines: str, parameters: str = "") -> None:
    body = "".join(f"    {line}\n" for line in lines)
    HELPERS[f"stand_in_{kind}"] = (
        f"def stand_in_{kind}({parameters}):\n    path = stand_in_path({name!r})\n{body}    return path\n"
    )


_file("file", "data", "with open(path, 'wb') as file:", "    file.write(b'0\\n' * 64)")
_file("sqlite", "data.db")
_file("zip", "data.zip", "import zipfile", "zipfile.ZipFile(path, 'w').close()")
_file("tar", "data.tar", "import tarfile", "tarfile.open(path, 'w').close()")
_file("npz", "data.npz", "import numpy", "numpy.savez(path, data=numpy.zeros(4))")
_file("lmdb", "data.lmdb", "import lmdb", "lmdb.open(path).close()")
_file("image", "data.png", "import PIL.Image", "PIL.Image.new('RGB', (256, 256), (200, 120, 40)).save(path)")
_file(
    "hdf5",
    "data.h5",
    "import h5py",
    "with h5py.File(path, 'w') as file:",
    "    for key in keys:",
    "        file[key] = [0, 0, 0, 0]",
    parameters="*keys",
)

HELPERS["StandInDataset"] = '''
class StandInDataset:
    """Keeps what a library's dataset was given, and makes up the images that it cannot find."""

    def __init__(self, cls, /, *args, **kwargs):
        import inspect, torch.utils.data

        hooks = ("__getstate__", "__reduce__", "__reduce_ex__")
        if not issubclass(cls, torch.utils.data.Dataset) or any(
            getattr(cls, hook, None) is not getattr(object, hook, None) for hook in hooks
        ):
            raise NotImplementedError(f"nothing can stand in for {cls.__name__}")
        self.transform = None
        vars(self).update(inspect.signature(cls).bind(*args, **kwargs).arguments)
        vars(self).update(vars(self).pop("kwargs", {}))
        name = cls.__name__
        self.shape = (28, 28) if "MNIST" in name else (32, 32, 3) if "CIFAR" in name else (256, 256, 3)

    def __len__(self):
        return 8

    def __getitem__(self, index):
        import numpy, PIL.Image

        pixels = numpy.random.default_rng(index).integers(0, 256, self.shape, dtype="uint8")
        image = PIL.Image.fromarray(pixels)
        return image if self.transform is None else self.transform(image), 0
'''

HELPERS["stand_in_split"] = """
def stand_in_split(dataset, count):
    from torch.utils.data import Subset

    return [Subset(dataset, [0]) for _ in range(count)]
"""

HELPERS["stand_in_batches"] = '''
def stand_in_batches(*shape, dtype="float32"):
    """One batch of inputs and labels, on the CPU as a loader gives them."""
    import torch

    return [(torch.ones(2, *shape, dtype=getattr(torch, dtype)), torch.zeros(2, dtype=torch.long))]
'''

HELPERS["known_arguments"] = '''
def known_arguments(*mappings, **arguments):
    """A loader's arguments without those that need the data. An unknown worker count is taken as 2."""
    for mapping in mappings:
        arguments.update({"num_workers": ABSENT} if mapping is ABSENT else mapping)
    if arguments.get("num_workers") is ABSENT:
        arguments["num_workers"] = 2
    optional = ("sampler", "batch_sampler", "shuffle")
    known = {name: value for name, value in arguments.items() if value is not ABSENT or name == "dataset"}
    return {name: value for name, value in known.items() if name not in optional}
'''

HELPERS["describe"] = """
def describe(sample):
    import numpy

    image = sample["image"] if isinstance(sample, dict) else sample[0] if type(sample) is tuple else sample
    values = numpy.asarray(image)
    kind = f"{type(image).__name__} {values.dtype} {values.shape}"
    return f"{kind}, mean {values.mean():.4f}, first value {values.flat[0]:.4f}"
"""

HELPERS["show_pipeline"] = '''
def show_pipeline(pipeline):
    """Prints what the pipeline makes of one generated image, twice."""
    import sys, numpy, PIL.Image

    pixels = numpy.random.default_rng(0).integers(0, 256, (256, 256, 3), dtype="uint8")
    by_keyword = type(pipeline).__module__.startswith("albumentations")
    for _ in range(2):
        try:
            result = describe(pipeline(image=pixels) if by_keyword else pipeline(PIL.Image.fromarray(pixels)))
        except Exception as error:
            result = repr(error)
        print(f"line {sys._getframe(1).f_lineno}: {result}")
    return pipeline
'''

HELPERS["show_dataset"] = '''
def show_dataset(dataset):
    """Prints the first sample of a dataset, or of a loader's."""
    from torch.utils.data import DataLoader

    loader = dataset if isinstance(dataset, DataLoader) else DataLoader(dataset)
    sample = loader.dataset[0]
    try:
        print(f"{type(loader.dataset).__name__}: {describe(sample)}")
    except Exception as error:
        print(repr(error))
    return dataset
'''
