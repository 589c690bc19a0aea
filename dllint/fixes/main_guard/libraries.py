"""What a library's call does that matters if another process makes it again."""

from __future__ import annotations

import ast
import re
from enum import Enum, auto
from functools import lru_cache

from dllint.syntax.nodes import argument, last_name


class ActionKind(Enum):
    """What a call does, as far as that matters when another process repeats it."""

    # The same arguments give the same result, and nothing outside the values changes.
    PURE = auto()
    READS = auto()
    LOGS = auto()
    # It changes a setting of its own process.
    SETS = auto()
    SEEDS = auto()
    DRAWS = auto()
    MAKES_FOLDER = auto()
    VARIES = auto()
    PRINTS = auto()
    WRITES = auto()
    UNKNOWN = auto()


_LOGGING = "debug|info|warning|warn|error|exception|critical"
_TRACKERS = r"(mlflow|wandb|neptune|comet_ml|clearml|aim|ray|atexit|signal|multiprocessing)\."
# The first match counts, so a library's exceptions come before the library.
_FUNCTIONS = [
    (
        ActionKind.SEEDS,
        r"(numpy\.)?random\.seed$|torch\.(random\.)?manual_seed$|.*\.(seed_everything|set_seed)$",
    ),
    (
        ActionKind.VARIES,
        r"builtins\.(id|hash|input|breakpoint)$|time\.(?!sleep|strptime|mktime)|.*\.(now|utcnow|today)$|uuid\.uuid[14]"
        r"|secrets\.|sys\.stdin|getpass\.getpass|os\.(urandom|getp?pid|times)|threading\.(get_|current_)"
        r"|multiprocessing\.(current|parent)_process|random\.SystemRandom|torch\.(random\.)?(initial_)?seed$"
        r"|.*\.get_(rng_)?state$|random\.getstate|torch\.cuda\.(mem|max_mem)|tempfile\.mktemp",
    ),
    (
        ActionKind.WRITES,
        r"os\.(remove|unlink|rmdir|rename|replace|truncate|link|symlink|mkdir|makedirs|chdir)|shutil\.(?!which|get_)"
        r"|tempfile\.(?!gettempdir)|logging\.(handlers\.)?\w*FileHandler|.*\.(SummaryWriter|urlretrieve)$"
        r"|(torch|numpy|scipy|joblib|safetensors|torchvision|torchaudio|matplotlib|omegaconf)\.(.*\.)?(save\w*|dump)$"
        r"|(cv2|imageio|skimage|tifffile|soundfile|scipy|torchvision)\.(.*\.)?(imwrite|imsave|write\w*)$"
        r"|pandas\.(to_pickle|ExcelWriter|HDFStore)",
    ),
    (ActionKind.PRINTS, r"builtins\.(print|help)$|pprint\.pp|sys\.stdout|rich\.print|tqdm\..*write$"),
    (
        ActionKind.LOGS,
        rf"logging\.({_LOGGING}|log)$|warnings\.warn|sys\.stderr\.|loguru\.logger\.({_LOGGING})$",
    ),
    (
        ActionKind.SETS,
        r"sys\.(path\.|setrecursionlimit)|os\.(environ\.(setdefault|update|pop)|putenv)|warnings\.|site\.|dotenv\."
        r"|matplotlib\.(use|pyplot\.(switch|ion|rc)|rc|style)|torch\.set_|torch\.multiprocessing\.set_sharing|copyreg\."
        r"|cv2\.ocl|csv\.field_size_limit|logging\.(basicConfig|disable)|torch\.(cuda\.manual_seed|use_deterministic)"
        rf"|(?!builtins\.|torch\.|{_TRACKERS})[\w.]+\.(register|set(?!up|diff|\w*(log|file|dir|out)))",
    ),
    (
        ActionKind.DRAWS,
        r"(numpy\.)?random\.(?!Random|default_rng|Generator|PCG64|MT19937|SeedSequence)|sklearn\..*(split|shuffle)$"
        r"|torch\.(rand|normal|bernoulli|multinomial|poisson|utils\.data\..*random_split)|torchvision\.models\.[a-z]"
        r"|torch\.nn\.(init\.|Linear|Bilinear|Conv|Embedding|RNN|LSTM|GRU|Transformer|Multihead|functional\.dropout)",
    ),
    (
        ActionKind.READS,
        r"os\.(listdir|scandir|walk|stat|access|getcwd|getenv|environ\.|path\.(exists|is[dfl]|get))|glob\.i?glob"
        r"|pathlib\.Path\.cwd|numpy\.(load|genfromtxt|fromfile)|pandas\.read_(?!sql)|torch(audio)?\.load$|joblib\.load"
        r"|(PIL\.Image|omegaconf\.OmegaConf|nibabel|librosa|toml)\.(open|load)$|torchvision\.(datasets\.|io\.read)"
        r"|(cv2|imageio|skimage|tifffile|soundfile|scipy|matplotlib)\.(.*\.)?(imread|read|loadmat)$|.*\.load_file$"
        r"|(transformers|tokenizers)\.\w*(Tokenizer|Processor|Extractor|Config)\w*\.from_|sentencepiece\.\w+Processor",
    ),
    (
        ActionKind.UNKNOWN,
        r"builtins\.(eval|exec|globals|locals|__import__)$|numpy\.(lib|ctypeslib)|logging\.config",
    ),
    (
        ActionKind.PURE,
        r"(builtins|abc|argparse|ast|base64|bisect|collections|configparser|contextlib|copy|csv|dataclasses|datetime"
        r"|decimal|enum|fnmatch|fractions|functools|hashlib|heapq|inspect|itertools|json|math|numbers|operator|pathlib"
        r"|pickle|platform|random|re|statistics|string|struct|textwrap|time|types|typing|typing_extensions|unicodedata"
        r"|attr|attrs|pydantic|easydict|yaml|tomllib|omegaconf|yacs|packaging|regex|tqdm|einops"
        r"|numpy|pandas|PIL|albumentations|tiktoken)\."
        r"|os\.(path\.|fspath|cpu_count|sched_getaffinity)|sys\.(argv|exit|version|platform)|io\.(String|Bytes)IO"
        r"|logging\.(getLogger|Formatter|StreamHandler|NullHandler)|threading\.R?Lock|multiprocessing\.cpu_count"
        r"|tempfile\.gettempdir|shutil\.which|socket\.gethostname|hydra\.main|click\.(command|option|argument)|cv2\.(resize|cvtColor)"
        r"|scipy\.(sparse\.\w+_matrix|signal|ndimage|special)|sklearn\.(preprocessing|feature_extraction)\."
        r"|torch\.(\w+$|(nn|linalg|fft|special|optim|jit\.script|utils\.data)\b|.*\.is_(available|built)$)"
        r"|torch\.cuda\.(device_count|get_device|is_)|(torchvision|torchaudio|monai)\.(transforms|functional)\.",
    ),
]
# Any object that stays outside was made by one of the calls above, so these are the methods of their types.
_METHODS = [
    (
        ActionKind.WRITES,
        r"write_(text|bytes)|unlink|rmdir|touch|mkdir|chmod|(sym|hard)link_to|extract(all)?|tofile|save\w*|export"
        r"|to_(csv|pickle|parquet|json|hdf|excel|feather|sql|stata|orc|xml|html|latex|filename)|push_to_hub",
    ),
    (
        ActionKind.READS,
        r"parse_\w*args|read(_text|_bytes)?|exists|is_(file|dir)|stat|iterdir|r?glob|walk|merge_from_file",
    ),
    (ActionKind.PRINTS, r"print_\w+"),
    (ActionKind.LOGS, _LOGGING),
    (ActionKind.DRAWS, r"sample|(uniform|normal|random|bernoulli|exponential|cauchy|geometric)_"),
    (ActionKind.VARIES, r"data_ptr|__hash__|now|today"),
    (ActionKind.UNKNOWN, r"share_memory_?|show|plot"),
]
# These take the mode second.
_OPENERS = re.compile(
    r"(builtins|io|codecs|gzip|bz2|lzma|tarfile)\.open|zipfile\.ZipFile|h5py\.File|tables\.open_file|netCDF4\.Dataset"
)
OWN_GENERATORS = re.compile(r"(numpy\.)?random\.(Random|RandomState|default_rng|PCG64|MT19937|SeedSequence)")
# Objects that draw when they are called or iterated, and not when they are made.
DRAWS_IN_USE = re.compile(
    r"albumentations\.|.*\.(Rand[A-Zo]|ColorJitter|\w*Augment|\w*Masking|Dropout|\w*Loader$)"
)


def kind_of_function(name: str, call: ast.Call) -> ActionKind:
    """Classifies a call of a library's function, whose dotted name starts with that library."""
    if _OPENERS.fullmatch(name):
        return _opening(argument(call, 1, "mode"))
    if name == "argparse.FileType":
        return _opening(argument(call, 0, "mode"))
    if name == "numpy.memmap":
        return _opening(argument(call, 2, "mode") or ast.Constant("r+"))
    if name == "numpy.load":
        return _opening(argument(call, 1, "mmap_mode"))
    if name == "lmdb.open":
        return ActionKind.READS if _is_true(argument(call, None, "readonly")) else ActionKind.WRITES
    if name == "logging.basicConfig" and argument(call, None, "filename"):
        return ActionKind.WRITES
    if name == "os.makedirs" and _is_true(argument(call, 2, "exist_ok")):
        return ActionKind.MAKES_FOLDER
    if OWN_GENERATORS.fullmatch(name):
        return ActionKind.VARIES
    if any(getattr(value, "value", None) in ("now", "today") for value in call.args):
        return ActionKind.VARIES
    kind = _listed_function(name)
    # A method may be called through its class, as `Path.unlink(path)`.
    is_method = kind is ActionKind.PURE and name.rpartition(".")[0].rpartition(".")[2][:1].isupper()
    return kind_of_method(name.rpartition(".")[2], call) if is_method else kind


def kind_of_method(name: str, call: ast.Call) -> ActionKind:
    """Classifies a call of a method of some value, by the method's name."""
    if last_name(getattr(call.func, "value", call)) == "str":
        return ActionKind.PURE
    if name == "open":
        return _opening(argument(call, 0, "mode"))
    if name == "mkdir" and _is_true(argument(call, 2, "exist_ok")):
        return ActionKind.MAKES_FOLDER
    if name in ("rename", "replace"):
        # Those of a path take one argument, and those of a string or a table more, or a dict.
        is_of_path = len(call.args) == 1 and not call.keywords and not isinstance(call.args[0], ast.Dict)
        return ActionKind.WRITES if is_of_path else ActionKind.PURE
    return _listed_method(name)


@lru_cache(maxsize=4096)
def _listed_function(name: str) -> ActionKind:
    return next((kind for kind, names in _FUNCTIONS if re.match(names, name)), ActionKind.UNKNOWN)


@lru_cache(maxsize=4096)
def _listed_method(name: str) -> ActionKind:
    return next((kind for kind, names in _METHODS if re.fullmatch(names, name)), ActionKind.PURE)


def generators_of(name: str) -> frozenset[str]:
    """Returns the global generators that a call which seeds or draws may concern."""
    if name.startswith("random."):
        return frozenset({"random"})
    if name.startswith(("numpy.", "sklearn.")) or name == "sample":
        return frozenset({"numpy"})
    if name.startswith("torch") or name.endswith("_"):
        return frozenset({"torch"})
    return frozenset({"random", "numpy", "torch"})


def _opening(mode: ast.expr | None) -> ActionKind:
    if mode is None:
        return ActionKind.READS
    if not isinstance(mode, ast.Constant):
        return ActionKind.WRITES
    letters = str(mode.value or "r").partition(":")[0]
    return ActionKind.READS if set(letters).isdisjoint("wxa+") else ActionKind.WRITES


def _is_true(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Constant) and bool(value.value)
