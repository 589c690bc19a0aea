"""Library objects that cannot be pickled: files, databases, locks and their like."""

from __future__ import annotations

import io

from dllint.domains.arrays import Traits, new_array
from dllint.domains.handles import Handle
from dllint.domains.images import formats
from dllint.flow import containers
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Const, Object, Symbol, Value, constant
from dllint.flow.text import FRAGMENTS
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_MODE = Slot[object]()
# Openers that give a wrapper, which is no `IOBase`.
_WRAPPING = ("codecs.open", "tempfile.NamedTemporaryFile", "tempfile.TemporaryFile")
_PLAIN_OPENERS = ("builtins.open", "io.open", "os.fdopen")


class _File(Handle):
    def opened(self, m: Machine, name: str, arguments: Arguments) -> Object:
        made = super().opened(m, name, arguments)
        if name in _PLAIN_OPENERS and arguments.extra is None and arguments.get(2, "buffering") is None:
            made.memo[_MODE] = constant(arguments.get(1, "mode") or Const("r"))
        return made

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        wanted, own = getattr(io, class_name, None), _class_of_file(target)
        if isinstance(wanted, type) and own is not None:
            return issubclass(own, wanted)
        if wanted is io.IOBase and target.type_name not in _WRAPPING:
            return True
        return super().is_instance(target, class_name)

    def has_attribute(self, target: Object, name: str) -> bool | None:
        if hasattr(io.IOBase, name) or name in ("read", "write"):
            return True
        return False if name == "__fspath__" else None


def _class_of_file(file: Object) -> type | None:
    mode = file.memo.get(_MODE)
    if not isinstance(mode, str):
        return None
    if "b" not in mode:
        return io.TextIOWrapper
    if "+" in mode:
        return io.BufferedRandom
    return io.BufferedReader if "r" in mode else io.BufferedWriter


class _Writer(Handle):
    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        # A writer only reads the model or tensors that it is given.
        return NONE if name.startswith("add_") else super().method(m, target, name, arguments)


class _Hdf5(Handle):
    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        """A name gives a group or dataset; a slice or index reads the data."""
        is_name = isinstance(constant(key), str) or (isinstance(key, Symbol) and FRAGMENTS in key.memo)
        if is_name or (isinstance(key, Symbol) and self is HDF5_FILE):
            return HDF5_NODE.open(m, target.type_name, node)
        return None

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name in ("keys", "values", "items"):
            return HDF5_NODE.open(m, target.type_name, arguments.node)
        if name in ("get", "create_dataset", "create_group", "require_group") and arguments.positional:
            return self.item(m, target, arguments.positional[0], arguments.node)
        return super().method(m, target, name, arguments)


class _Archive(Handle):
    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        # A member is read through the archive's own file, which is what is shared.
        if name in ("open", "extractfile"):
            self._note_read(m, target, arguments.node)
            return Handle("an open member of an archive").open(m, target.type_name, arguments.node)
        return super().method(m, target, name, arguments)


class _Video(Handle):
    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name not in ("read", "retrieve"):
            return super().method(m, target, name, arguments)
        node = arguments.node
        image_format = formats.stepped(formats.BGR, f"VideoCapture.{name}", node, "order", "channels")
        frame = new_array(m, node, Traits("numpy", "uint8", image_format=image_format))
        return containers.new_tuple(m, [m.unknown(node), frame], node)


_ATTRIBUTES = {"attrs": Handle("a live view of an HDF5 object's attributes")}


FILE = _File("an open file", shares_offset=True)


HDF5_FILE = _Hdf5("an HDF5 file", classes=("File", "Group", "Mapping"), parts=_ATTRIBUTES)


HDF5_NODE = _Hdf5("a group or dataset of an HDF5 file", classes=("Dataset", "Group"), parts=_ATTRIBUTES)


NPZ = Handle("an open .npz archive", shares_offset=True, picklable_once_closed=True)


_LMDB_TRANSACTION = Handle("an LMDB transaction", children={"cursor": Handle("an LMDB cursor")})


LMDB = Handle("an LMDB environment", children={"begin": _LMDB_TRANSACTION}, classes=("Environment",))


_CURSOR = Handle("a database cursor")


_LOCK = Handle("a thread lock")


MATCH = Handle("a regular expression's match")

_TABLE: list[tuple[Handle, str]] = [
    (
        FILE,
        "builtins.open io.open io.FileIO codecs.open os.fdopen gzip.open gzip.GzipFile bz2.open bz2.BZ2File",
    ),
    (FILE, "lzma.open lzma.LZMAFile tempfile.TemporaryFile tempfile.NamedTemporaryFile"),
    # What these wrap may be in memory, and so have no offset that processes share.
    (Handle("an open stream"), "io.BufferedReader io.BufferedWriter io.BufferedRandom io.TextIOWrapper"),
    (_Archive("a zip archive", shares_offset=True, classes=("ZipFile",)), "zipfile.ZipFile"),
    (
        _Archive("a tar archive", shares_offset=True, classes=("TarFile",)),
        "tarfile.open tarfile.TarFile tarfile.TarFile.open",
    ),
    (HDF5_FILE, "h5py.File"),
    (Handle("a PyTables file"), "tables.open_file tables.File pandas.HDFStore"),
    (Handle("a netCDF file"), "netCDF4.Dataset"),
    (LMDB, "lmdb.open lmdb.Environment"),
    (
        Handle(
            "an SQLite connection", children={"cursor": _CURSOR, "execute": _CURSOR}, classes=("Connection",)
        ),
        "sqlite3.connect",
    ),
    (Handle("a database connection", children={"cursor": _CURSOR}), "psycopg2.connect"),
    (Handle("a database connection"), "duckdb.connect pymongo.MongoClient plyvel.DB"),
    (Handle("a memory map"), "mmap.mmap"),
    (Handle("a memoryview"), "builtins.memoryview"),
    (
        _LOCK,
        "threading.Lock threading.RLock threading.Condition threading.Semaphore threading.BoundedSemaphore",
    ),
    (Handle("a threading event with a lock inside"), "threading.Event threading.Barrier"),
    (Handle("thread-local storage"), "threading.local"),
    (Handle("a thread"), "threading.Thread threading.Timer"),
    (
        Handle("a thread queue with a lock inside"),
        "queue.Queue queue.LifoQueue queue.PriorityQueue queue.SimpleQueue",
    ),
    (Handle("a pool of threads"), "concurrent.*.ThreadPoolExecutor multiprocessing.*.ThreadPool"),
    (
        Handle("a pool of processes"),
        "concurrent.*.ProcessPoolExecutor multiprocessing.*.Pool torch.multiprocessing.Pool",
    ),
    (Handle("a multiprocessing manager"), "multiprocessing.Manager torch.multiprocessing.Manager"),
    (Handle("a child process"), "subprocess.Popen"),
    (Handle("a directory iterator", yields=Handle("a directory entry")), "os.scandir"),
    (Handle("a logger that is not registered by name"), "logging.Logger"),
    (Handle("a logging handler with a lock inside"), "logging.StreamHandler logging.FileHandler"),
    (Handle("a CSV reader"), "csv.reader csv.DictReader"),
    (Handle("a CSV writer"), "csv.writer csv.DictWriter"),
    (Handle("a compiled struct format"), "struct.Struct"),
    (Handle("a hash object"), "hashlib.md5 hashlib.sha1 hashlib.sha256 hashlib.sha512 hashlib.new"),
    (Handle("a weak reference"), "weakref.ref"),
    (
        Handle("a weak dictionary"),
        "weakref.WeakValueDictionary weakref.WeakKeyDictionary",
    ),
    (Handle("a read-only dict view"), "types.MappingProxyType"),
    (Handle("a generator of system entropy"), "random.SystemRandom secrets.SystemRandom"),
    (_Video("an OpenCV video"), "cv2.VideoCapture"),
    (Handle("an OpenCV video"), "cv2.VideoWriter"),
    (Handle("an open Parquet file"), "pyarrow.parquet.ParquetFile pyarrow.parquet.ParquetWriter"),
    (
        Handle("an open Arrow file"),
        "pyarrow.memory_map pyarrow.OSFile pyarrow.ipc.open_file pyarrow.ipc.open_stream",
    ),
    (Handle("an open sound file"), "soundfile.SoundFile"),
    (Handle("an open TIFF file"), "tifffile.TiffFile"),
    (Handle("an OpenCV object"), "cv2.createCLAHE cv2.CascadeClassifier cv2.SIFT_create cv2.ORB_create"),
    (Handle("a video reader"), "decord.VideoReader av.open"),
    (Handle("an open slide"), "openslide.OpenSlide openslide.open_slide"),
    (Handle("an open raster"), "rasterio.open osgeo.gdal.Open"),
    (Handle("an open genomics file"), "pysam.FastaFile pysam.AlignmentFile pyBigWig.open"),
    (Handle("a TorchScript module"), "torch.jit.load torch.jit.script torch.jit.trace"),
    (_Writer("a TensorBoard writer with a lock inside"), "torch.utils.tensorboard.SummaryWriter"),
]


def register(knowledge: Knowledge) -> None:
    for handle, names in _TABLE:
        knowledge.function(handle.opened, *names.split(), topic=Topic.UNPICKLABLE)
    knowledge.about(Topic.UNPICKLABLE | Topic.INPUT, "cv2.VideoCapture")
