"""dllint's table of unpicklable values, against what happens when a dataset is sent to a spawned process.

`pickle.dumps` would be the wrong judge: it rejects locks that a starting process accepts, and accepts
values that the child then cannot load.
"""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import tarfile
import zipfile

import pytest

import dllint

ARRIVE = """
len
str.lower
top_level
Outer.Inner()
Plain().method
Locked().static
Locked().by_class
decorated_with_wraps
cached
Point(1, 2)
Attributes(a=1)
WithDefaultFactory()
ClassLevelLock()
Forgetful()
Forgetful().method
operator.itemgetter(0)
functools.partial(top_level, 1)
map(str, [1])
filter(None, [1])
zip([1], [2])
collections.defaultdict(list)
collections.OrderedDict(a=1)
collections.deque([1])
types.SimpleNamespace(a=1)
open("a.txt").read()
open("a.txt").readlines()
list(open("a.txt"))
json.load(open("a.json"))
io.BytesIO(b"a")
io.StringIO("a")
pathlib.Path("a.txt")
pathlib.Path("a.txt").read_text()
sorted(pathlib.Path(".").glob("*.txt"))
glob.glob("*.txt")
os.listdir(".")
os.open("a.txt", os.O_RDONLY)
zipfile.ZipFile("a.zip").infolist()
zipfile.ZipFile("a.zip").namelist()
tarfile.open("a.tar").getmembers()
tempfile.TemporaryDirectory()
tempfile.SpooledTemporaryFile()
sqlite3.connect(":memory:").execute("select 1").fetchall()
socket.socket()
multiprocessing.Lock()
multiprocessing.Value("i", 0)
multiprocessing.get_context("spawn").Lock()
multiprocessing.get_context("spawn").Queue()
multiprocessing.get_context("spawn").Value("i", 0)
multiprocessing.get_context("spawn").Array("i", 3)
multiprocessing.get_context("spawn").Event()
multiprocessing.RawValue("i", 0)
multiprocessing.Manager().dict()
multiprocessing.Manager().list()
multiprocessing.Manager().Lock()
shared_memory.SharedMemory(create=True, size=8)
iter([1])
iter({"a": 1})
iter({1})
enumerate([1])
reversed([1])
range(3)
list({"a": 1}.keys())
list(itertools.chain([1], [2]))
logging.getLogger("data")
re.compile("a")
list(csv.reader(open("a.txt")))
hashlib.md5().hexdigest()
argparse.Namespace(a=1)
argparse.ArgumentParser().parse_args([])
random.Random(0)
numpy.zeros(3)
numpy.load("a.npy")
numpy.load("a.npy", mmap_mode="r")
numpy.memmap("a.txt", mode="r")
numpy.load("a.npz")["x"]
dict(numpy.load("a.npz"))
numpy.random.default_rng(0)
numpy.random.RandomState(0)
Image.open("a.png")
h5py.File("a.h5")["x"][:]
h5py.File("a.h5")["x"][()]
h5py.File("a.h5")["x"].shape
list(h5py.File("a.h5").keys())
lmdb.open("a.lmdb").stat()
lmdb.open("a.lmdb").begin().get(b"a")
torch.ones(3, requires_grad=True)
(torch.ones(3, requires_grad=True) * 2).detach()
torch.eye(3).to_sparse()
torch.nn.Linear(2, 2)
torch.device("cpu")
torch.utils.data.DataLoader([1])
"""

FAIL = """
lambda: 0
module_level_lambda
WithLambdaDefault()
make_function()
make_instance()
Locked().method
decorated_without_wraps
with_wraps(top_level)
functools.lru_cache(top_level)
functools.lru_cache(Plain().method)
Misnamed(1, 2)
functools.partial(top_level, threading.Lock())
map(lambda x: x, [1])
filter(lambda x: x, [1])
zip([1], (x for x in [2]))
collections.defaultdict(lambda: 0)
types.SimpleNamespace(file=open("a.txt"))
[{"files": (open("a.txt"),)}]
open("a.txt")
open("b.txt", "w")
open("b.txt", "a")
open("a.txt", "rb")
open("b.txt", "wb")
open("a.txt", "r+b")
open("a.txt", "rb", buffering=0)
io.open("a.txt")
codecs.open("a.txt", encoding="utf-8")
pathlib.Path("a.txt").open()
closed(open("a.txt"))
sys.stdout
gzip.open("a.gz")
gzip.open("a.gz", "rt")
gzip.GzipFile("a.gz")
bz2.open("a.bz2")
lzma.open("a.xz")
zipfile.ZipFile("a.zip")
closed(zipfile.ZipFile("a.zip"))
tarfile.open("a.tar")
tarfile.TarFile("a.tar")
closed(tarfile.open("a.tar"))
tempfile.TemporaryFile()
tempfile.NamedTemporaryFile()
mmap.mmap(-1, 8)
memoryview(b"a")
sqlite3.connect(":memory:")
sqlite3.connect(":memory:").cursor()
threading.Lock()
threading.RLock()
threading.Event()
threading.Condition()
threading.Semaphore()
threading.local()
threading.Thread()
queue.Queue()
futures.ThreadPoolExecutor()
multiprocessing.get_context("fork").Lock()
multiprocessing.get_context("fork").Queue()
multiprocessing.get_context("fork").Value("i", 0)
multiprocessing.Manager()
multiprocessing.Pool(1)
(x for x in [1])
generate()
glob.iglob("*.txt")
os.scandir(".")
os.walk(".")
{"a": 1}.keys()
{"a": 1}.values()
{"a": 1}.items()
collections.OrderedDict(a=1).keys()
types.MappingProxyType({})
random
logging.Logger("data")
logging.StreamHandler()
re.match("a", "a")
csv.reader(["a"])
csv.DictReader(["a"])
csv.writer(io.StringIO())
struct.Struct("i")
hashlib.md5()
weakref.ref(Plain)
random.SystemRandom()
numpy.random
numpy.load("a.npz")
h5py.File("a.h5")
closed(h5py.File("a.h5"))
h5py.File("a.h5")["x"]
h5py.File("a.h5")["group"]
lmdb.open("a.lmdb")
lmdb.Environment("a.lmdb")
lmdb.open("a.lmdb").begin()
lmdb.open("a.lmdb").begin().cursor()
torch.ones(3, requires_grad=True) * 2
torch.nn.utils.weight_norm(torch.nn.Linear(2, 2))
torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(2, 2))
torch.jit.script(torch.nn.Linear(2, 2))
torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2))
iter(torch.utils.data.DataLoader([1]))
"""

# These fail on some supported Python or platform, so dllint reports them. True: they fail on this one.
FAIL_SOMEWHERE = {
    "itertools.cycle([1])": sys.version_info >= (3, 14),
    "itertools.chain([1], [2])": sys.version_info >= (3, 14),
    "itertools.count()": sys.version_info >= (3, 14),
    "itertools.islice([1], 1)": sys.version_info >= (3, 14),
    "itertools.product([1], [2])": sys.version_info >= (3, 14),
    "itertools.repeat(1)": sys.version_info >= (3, 14),
    "argparse.ArgumentParser()": sys.version_info < (3, 14),
    "weakref.WeakValueDictionary()": True,
    'pathlib.Path(".").glob("*.txt")': True,
    'pathlib.Path(".").iterdir()': True,
    # Its state is a new tensor, which Linux shares by a descriptor that is closed too early.
    "torch.Generator()": sys.platform == "linux",
}

# These pickle, and the child dies loading them: either rule names that.
FAIL_IN_THE_CHILD = ["Private().bound()", "Forwarding()"]

DEFINITIONS = """
import collections, dataclasses, functools, threading

def top_level(x=None):
    return x

def generate():
    yield 1

def closed(handle):
    handle.close()
    return handle

def make_function():
    def local():
        pass
    return local

def make_instance():
    class Local:
        pass
    return Local()

def with_wraps(function):
    @functools.wraps(function)
    def wrapper():
        return function()
    return wrapper

def without_wraps(function):
    def wrapper():
        return function()
    return wrapper

@with_wraps
def decorated_with_wraps():
    pass

@without_wraps
def decorated_without_wraps():
    pass

@functools.lru_cache
def cached():
    pass

module_level_lambda = lambda: 0
Point = collections.namedtuple("Point", "x y")
Misnamed = collections.namedtuple("Other", "x y")

class Outer:
    class Inner:
        pass

class Plain:
    def method(self):
        pass

class Locked(Plain):
    def __init__(self):
        self.lock = threading.Lock()
    @staticmethod
    def static():
        pass
    @classmethod
    def by_class(cls):
        pass

class Forgetful(Locked):
    def __getstate__(self):
        return {"lock": None}

class ClassLevelLock:
    lock = threading.Lock()

class Attributes(dict):
    __getattr__ = dict.get

class Private:
    def __hidden(self):
        pass
    def bound(self):
        return self.__hidden

class Forwarding:
    def __init__(self):
        self.inner = [1]
    def __getattr__(self, name):
        return getattr(self.inner, name)

@dataclasses.dataclass
class WithLambdaDefault:
    key: object = lambda: 0

@dataclasses.dataclass
class WithDefaultFactory:
    rows: list = dataclasses.field(default_factory=lambda: [1])
"""

# torch is imported late, so that a child which gets no tensor starts quickly.
DATASET = """
class Holder:
    def __init__(self):
        self.value = {expression}
    def __len__(self):
        return 1
    def __getitem__(self, index):
        return index

def build():
    from torch.utils.data import DataLoader
    return DataLoader(Holder(), num_workers=1)
"""

DID_NOT_ARRIVE = 3
SENDER = f"""
import multiprocessing, sys, traceback
from holder import Holder

def send(dataset):
    child = multiprocessing.Process(target=len, args=(dataset,))
    try:
        child.start()
    except Exception:
        traceback.print_exc()
        return False
    child.join()
    if type(dataset.value).__name__ == "SharedMemory":
        dataset.value.unlink()
    return child.exitcode == 0

if __name__ == "__main__":
    sys.exit(0 if send(Holder()) else {DID_NOT_ARRIVE})
"""

IMPORTED_FROM = {"Image": "PIL", "futures": "concurrent", "shared_memory": "multiprocessing"}
MODULES = {*sys.stdlib_module_names, *IMPORTED_FROM, "h5py", "lmdb", "numpy", "torch"}

ROWS = [
    *((expression, False) for expression in ARRIVE.strip().splitlines()),
    *((expression, True) for expression in [*FAIL.strip().splitlines(), *FAIL_SOMEWHERE, *FAIL_IN_THE_CHILD]),
]
each_row = pytest.mark.parametrize(("expression", "can_fail"), ROWS, ids=[row[0] for row in ROWS])


def write_dataset(expression, folder):
    imports = [
        f"from {IMPORTED_FROM[name]} import {name}\n" if name in IMPORTED_FROM else f"import {name}\n"
        for name in sorted(MODULES & set(re.findall(r"(?<![.\w])\w+(?=\.|$)", expression)))
    ]
    (folder / "holder.py").write_text("".join(imports) + DEFINITIONS + DATASET.format(expression=expression))


@pytest.fixture(scope="module")
def data_files(tmp_path_factory):
    h5py, numpy, image = map(pytest.importorskip, ["h5py", "numpy", "PIL.Image"])
    pytest.importorskip("lmdb")
    folder = tmp_path_factory.mktemp("data")
    (folder / "a.txt").write_text("a\n")
    (folder / "a.json").write_text("[1]")
    for suffix, codec in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        (folder / f"a.{suffix}").write_bytes(codec.compress(b"a\n"))
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("a.txt", "a")
    with tarfile.open(folder / "a.tar", "w") as archive:
        archive.add(folder / "a.txt", "a.txt")
    numpy.save(folder / "a.npy", numpy.zeros(3))
    numpy.savez(folder / "a.npz", x=numpy.zeros(3))
    image.new("L", (2, 2)).save(folder / "a.png")
    with h5py.File(folder / "a.h5", "w") as store:
        store["x"] = numpy.zeros(3)
        store.create_group("group")
    return folder


@each_row
def test_a_spawned_process_agrees_with_the_table(expression, can_fail, data_files, run_program, tmp_path):
    shutil.copytree(data_files, tmp_path, dirs_exist_ok=True)
    write_dataset(expression, tmp_path)
    (tmp_path / "send.py").write_text(SENDER)
    status, output = run_program(tmp_path / "send.py", "spawn", tmp_path)
    assert status == (DID_NOT_ARRIVE if FAIL_SOMEWHERE.get(expression, can_fail) else 0), output


@each_row
def test_dllint_agrees_with_the_table(expression, can_fail, tmp_path):
    write_dataset(expression, tmp_path)
    codes = [found.code for found in dllint.check([str(tmp_path)], config={"no_cache": True, "jobs": 1})]
    if expression in FAIL_IN_THE_CHILD:
        assert codes in (["LDR103"], ["LDR106"])
    else:
        assert codes == (["LDR103"] if can_fail else [])
