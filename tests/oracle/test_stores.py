"""Stores, handles and object graphs against pickle. Set DLLINT_TEST_GRAPHS for a longer random series."""

import os
import pickle
import random
import re
import sys
import tomllib
import types
import warnings
from importlib import import_module
from pathlib import Path

import pytest
import test_pickling_table as table
from belief import believe
from packaging.requirements import Requirement
from test_pickling_table import data_files  # noqa: F401

from dllint.domains.loaders import LOADER
from dllint.flow.core.knowledge import Knowledge
from dllint.libraries.data import stores
from dllint.libraries.stdlib import handles
from dllint.libraries.training import huggingface

pytest.importorskip("torch")

COUNT = int(os.environ.get("DLLINT_TEST_GRAPHS", 150))
os.environ["HF_HUB_OFFLINE"] = "1"

ROWS = 'datasets.Dataset.from_dict({"a": [1, 2]})'
JSON = 'datasets.load_dataset("json", data_files="a.jsonl", cache_dir="cache"'
LOADER_WITH = "torch.utils.data.DataLoader([1], collate_fn="
ARRIVE = f"""
{ROWS}.map(lambda row: row).filter(lambda row: True)
{ROWS}.with_transform(lambda rows: rows).with_format("torch")
{ROWS}.to_iterable_dataset().map(top_level)
{JSON}).map(lambda row: row)["train"]
datasets.Dataset.from_list([{{"a": 1}}])
datasets.Dataset.from_pandas(pandas.DataFrame({{"a": [1]}}))
datasets.Dataset.from_generator(lambda: iter([{{"a": 1}}]), cache_dir="cache")
datasets.load_from_disk("saved")
anndata.read_h5ad("a.h5ad")
pyarrow.parquet.read_table("a.parquet")
pyarrow.dataset.dataset("a.parquet")
pyarrow.table({{"a": pyarrow.array([1])}})
dict(h5py.File("a.h5").attrs)
[entry.path for entry in os.scandir(".")]
transformers.default_data_collator
transformers.DefaultDataCollator()
accelerate.data_loader.prepare_data_loader({LOADER_WITH}top_level)).collate_fn
accelerate.skip_first_batches({LOADER_WITH}top_level)).collate_fn
""".strip().splitlines()
ARRIVE += [
    f'transformers.{name}.from_pretrained("{folder}")'
    for folder, names in {
        "words": "AutoTokenizer PreTrainedTokenizerFast BertTokenizer BertTokenizerFast DistilBertTokenizer",
        "pairs": "RobertaTokenizer GPT2Tokenizer GPT2TokenizerFast",
        "pictures": "AutoProcessor AutoImageProcessor ViTImageProcessor CLIPImageProcessor",
        "sounds": "AutoFeatureExtractor",
    }.items()
    for name in names.split()
]
ARRIVE += [
    f'transformers.DataCollator{task}(transformers.BertTokenizer.from_pretrained("words"))'
    for task in ("WithPadding", "ForSeq2Seq", "ForLanguageModeling", "ForTokenClassification")
]
FAIL = f"""
{ROWS}.with_transform(lambda rows: rows).shuffle().select([0])
{ROWS}.with_transform(lambda rows: rows).train_test_split(0.5)["test"]
{ROWS}.to_iterable_dataset().filter(lambda row: True).take(1).with_format("torch")
{JSON}, streaming=True).map(lambda row: row)["train"]
{JSON}, split="train", streaming=True).map(top_level, fn_kwargs={{"f": lambda: 0}})
datasets.IterableDataset.from_generator(lambda: iter([{{"a": 1}}]))
accelerate.data_loader.prepare_data_loader({LOADER_WITH}lambda rows: rows)).collate_fn
accelerate.skip_first_batches({LOADER_WITH}lambda rows: rows)).collate_fn
anndata.read_h5ad("a.h5ad", backed="r")
pyarrow.parquet.ParquetFile("a.parquet")
pyarrow.parquet.ParquetWriter("b.parquet", pyarrow.schema([]))
pyarrow.memory_map("a.txt")
pyarrow.OSFile("a.txt")
pyarrow.ipc.open_file("a.arrow")
pyarrow.ipc.open_stream("saved/data-00000-of-00001.arrow")
h5py.File("a.h5")["x"].attrs
h5py.File("a.h5").values()
h5py.File("a.h5").items()
list(os.scandir("."))
io.FileIO("a.txt")
io.BufferedReader(io.BytesIO())
io.BufferedWriter(io.BytesIO())
io.BufferedRandom(io.BytesIO())
io.TextIOWrapper(io.BytesIO())
os.fdopen(os.open("a.txt", os.O_RDONLY))
bz2.BZ2File("a.bz2")
lzma.LZMAFile("a.xz")
tarfile.TarFile.open("a.tar")
threading.BoundedSemaphore()
threading.Barrier(1)
threading.Timer(1, top_level)
queue.LifoQueue()
queue.PriorityQueue()
queue.SimpleQueue()
multiprocessing.pool.ThreadPool(1)
concurrent.futures.ProcessPoolExecutor(1)
subprocess.Popen([sys.executable, "-c", ""])
logging.FileHandler("b.txt")
csv.DictWriter(io.StringIO(), [])
hashlib.sha1()
hashlib.sha256()
hashlib.sha512()
hashlib.new("md5")
weakref.WeakKeyDictionary()
secrets.SystemRandom()
re.search("a", "a")
re.fullmatch("a", "a")
cv2.VideoCapture()
cv2.VideoWriter()
cv2.createCLAHE()
cv2.SIFT_create()
cv2.ORB_create()
tables.open_file("b.h5", "w")
tables.File("c.h5", "w")
pandas.HDFStore("d.h5")
netCDF4.Dataset("a.nc", "w")
duckdb.connect()
psycopg2.connect("", connection_factory=unconnected)
pymongo.MongoClient(connect=False)
plyvel.DB("a.level", create_if_missing=True)
av.open("a.png")
decord.VideoReader("a.avi")
openslide.OpenSlide("tiled.tif")
openslide.open_slide("tiled.tif")
tifffile.TiffFile("tiled.tif")
rasterio.open("a.png")
soundfile.SoundFile("a.wav", "w", 8000, 1)
pysam.FastaFile("a.fa")
pysam.AlignmentFile("a.bam", "wb", reference_names=["a"], reference_lengths=[1])
pyBigWig.open("a.bw", "w")
torch.utils.tensorboard.SummaryWriter("logs")
""".strip().splitlines()
# GDAL has no wheel, and only OpenCV 4 has the classifier. Neither type defines a way to be pickled.
UNTESTED = {"osgeo.gdal.Open", "cv2.CascadeClassifier"}
# Each needs a server or a file that the tests do not make, and is of the same type as the example named.
LIKE = {
    "torch.multiprocessing.Pool": "multiprocessing.Pool",
    "torch.multiprocessing.Manager": "multiprocessing.Manager",
    "torch.jit.load": "torch.jit.script",
}
SUBMODULES = ["pyarrow.parquet", "pyarrow.dataset", "concurrent.futures", "multiprocessing.pool"]
SUBMODULES += ["torch.utils.tensorboard"]
HOLDER = """
def unconnected(dsn):
    return psycopg2.extensions.connection.__new__(psycopg2.extensions.connection)
class Box:
    def __init__(self, value):
        self.value = value
class Dropping(Box):
    def __getstate__(self):
        state = self.__dict__.copy()
        del state["value"]
        return state
class Keeping(Box):
    def __getstate__(self):
        return dict(self.__dict__, other=None)
class Rebuilt(Box):
    def __reduce__(self):
        return Box, (None,)
class Holder(Box):
    def __len__(self):
        return 1
    def __getitem__(self, index):
        return index
held = Holder({expression})
"""
LOADING = """
from torch.utils.data import DataLoader
loader = DataLoader(held, num_workers=1)
list(loader)
print(loader)
"""


def packages_without_a_wheel():
    """Those that the `oracle` extra leaves out on this platform. Any other must be installed."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    requirements = map(Requirement, project["project"]["optional-dependencies"]["oracle"])
    return {item.name for item in requirements if item.marker and not item.marker.evaluate()}


WITHOUT_A_WHEEL = packages_without_a_wheel()


def program(expression):
    roots = set(re.findall(r"(?<![.\w\"/-])([a-z]\w+)\.[A-Za-z_]", expression)) - {"entry"}
    modules = sorted(roots) + [name for name in SUBMODULES if name in expression]
    with warnings.catch_warnings(action="ignore"):
        for module in modules:
            if module in WITHOUT_A_WHEEL:
                pytest.skip(f"{module} has no wheel for this platform")
            import_module(module)
    return (
        "".join(f"import {name}\n" for name in modules)
        + table.DEFINITIONS
        + HOLDER.format(expression=expression)
    )


def arrives(source):
    module = sys.modules["example"] = types.ModuleType("example")
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(source, vars(module))
        try:
            pickle.loads(pickle.dumps(module.held))
        except Exception:
            return False
        return True
    finally:
        del sys.modules["example"]


def verdict(source):
    loader = believe(source + LOADING).printed[-1].state[LOADER]
    return "fails" if loader.failures else "unknown" if loader.gaps else "ok"


def write_tables(folder):
    (folder / "a.jsonl").write_text('{"a": 1}\n')
    import_module("datasets").Dataset.from_dict({"a": [1]}).save_to_disk(folder / "saved")
    pyarrow = import_module("pyarrow")
    rows = pyarrow.table({"a": [1]})
    import_module("pyarrow.parquet").write_table(rows, folder / "a.parquet")
    with pyarrow.ipc.new_file(str(folder / "a.arrow"), rows.schema) as out:
        out.write(rows)


def write_preprocessors(folder):
    transformers = import_module("transformers")
    words = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])}
    transformers.BertTokenizer(vocab=words).save_pretrained(folder / "words")
    transformers.GPT2Tokenizer(vocab={"a": 0}, merges=[]).save_pretrained(folder / "pairs")
    transformers.ViTImageProcessor().save_pretrained(folder / "pictures")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder / "sounds")


def write_cells(folder):
    numpy = import_module("numpy")
    import_module("anndata").AnnData(numpy.ones((2, 2))).write_h5ad(folder / "a.h5ad")


def write_slide(folder):
    pixels = import_module("numpy").zeros((32, 32, 3), "uint8")
    import_module("tifffile").imwrite(folder / "tiled.tif", pixels, tile=(16, 16))


def write_video(folder):
    cv2, numpy = map(import_module, ["cv2", "numpy"])
    video = cv2.VideoWriter(str(folder / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 5, (32, 32))
    video.write(numpy.zeros((32, 32, 3), "uint8"))
    video.release()


WRITERS = {
    "decord": ("a.avi", write_video),
    "datasets|pyarrow": ("saved", write_tables),
    "transformers": ("words", write_preprocessors),
    "anndata": ("a.h5ad", write_cells),
    "tiled": ("tiled.tif", write_slide),
    "pysam": ("a.fa", lambda folder: (folder / "a.fa").write_text(">a\nA\n")),
}


@pytest.mark.parametrize("expression", ARRIVE + FAIL)
def test_an_example(expression, data_files, monkeypatch):  # noqa: F811
    monkeypatch.chdir(data_files)
    source = program(expression)
    for words, (made, write) in WRITERS.items():
        if re.search(words, expression) and not (data_files / made).exists():
            write(data_files)
    assert (arrives(source), verdict(source)) == ((True, "ok") if expression in ARRIVE else (False, "fails"))


def test_every_entry_has_an_example():
    knowledge = Knowledge()
    for library in (handles, stores, huggingface):
        library.register(knowledge)
    text = " ".join([*ARRIVE, *FAIL, *(row[0] for row in table.ROWS)])
    functions = [name for name, entry in knowledge.callables.entries.items() if callable(entry)]
    lacking = []
    for name in {*functions, *knowledge.gives_data.entries} - UNTESTED:
        spelling = LIKE.get(name, name).removeprefix("builtins.").removeprefix("concurrent.")
        if not re.search(re.escape(spelling).replace(r"\*\.", r"(\w+\.)?") + r"\b", text):
            lacking.append(name)
    assert lacking == []


GOOD = [
    "1",
    "top_level",
    "Plain().method",
    "cached",
    "Point(1, 2)",
    "Forgetful()",
    "Outer.Inner()",
    "range(3)",
]
BAD = """(lambda: 0); make_function(); make_instance(); threading.Lock(); generate(); (x for x in [1])
Locked(); Locked().method; {1: 2}.keys(); decorated_without_wraps; Misnamed(1, 2); module_level_lambda"""
WRAPPERS = """[$, $]; ($, $); {"a": $, "b": $}; Box($); Dropping($); Keeping($); Rebuilt($); [$, $][0]
dict(a=$); {"a": $, "b": $}["b"]; functools.partial(top_level, $); collections.OrderedDict(a=$)
collections.deque([$]); types.SimpleNamespace(a=$); Point($, $); Box($).value; top_level($); len([$])
[item for item in [$, $]]; ($ if 1 > 2 else $); [$] + [$]; list({"a": $}); list({"a": $}.values())
[$, $][1:]; [$] * 0; Attributes(a=$); {**{"a": $}, "a": $}; [item for item in [$] if item is None]
collections.defaultdict(list, a=$)"""


def random_graph(dice, depth):
    if depth == 0:
        return dice.choice(GOOD if dice.random() < 0.65 else re.split(r"; |\n", BAD))
    form = dice.choice(re.split(r"; |\n", WRAPPERS))
    return re.sub(r"\$", lambda _: random_graph(dice, dice.randrange(depth)), form)


def test_random_graphs_fail_whenever_dllint_says_so():
    wrong, predicted, missed = [], 0, []
    for seed in range(COUNT):
        expression = random_graph(random.Random(seed), 4)
        source = program(expression)
        is_said_to_fail, fails = verdict(source) == "fails", not arrives(source)
        predicted += is_said_to_fail and fails
        if is_said_to_fail != fails:
            (missed if fails else wrong).append(expression)
    print(f"{COUNT} graphs: {predicted} failures predicted, {len(wrong)} wrongly, {len(missed)} missed")
    assert sorted(wrong, key=len) == []
    assert predicted >= 4 * len(missed), missed
