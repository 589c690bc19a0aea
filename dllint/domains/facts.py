"""What a root's run establishes. Rules read these, and never syntax."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from dllint.domains.access import AccessPath
from dllint.flow.core.evidence import Evidence
from dllint.flow.core.guards import ALWAYS, NEVER, Guard
from dllint.flow.core.values import Gap, Object, Stack, Value
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node

if TYPE_CHECKING:
    from dllint.domains.arrays import Layout, Placement
    from dllint.domains.loaders.start_methods import StartMethods
    from dllint.flow.core.machine import LoopRun
    from dllint.flow.scopes import Scope

Role = Literal["train", "evaluation"]
SentArgument = Literal["dataset", "collate_fn", "worker_init_fn"]


@dataclass(frozen=True)
class Workers:
    """A loader's worker count."""

    some: Guard
    several: Guard
    # Where the count is a literal or has a visible default.
    is_known: Guard
    origin: Node | None
    description: str


@dataclass(eq=False)
class Loader:
    target: Object
    node: Node
    stack: Stack
    guard: Guard
    # The arguments, by torch's names. An argument that was not given is absent.
    arguments: dict[str, Value]
    argument_nodes: dict[str, Node]
    workers: Workers
    # Keywords that nobody can see were passed too.
    is_open: bool
    uses_default_collate: bool
    # Why those keywords may be more than plain data.
    hidden: Gap | None
    # How the workers start, once that is settled; and the modules that a fork server imports first.
    methods: StartMethods | None = None
    preloaded: tuple[str, ...] = ()
    # Where a loop over the loader calls `backward`.
    trains: Guard = NEVER
    # From a framework's hook, or from a model's mode when it gets the batches.
    hook_role: Role | None = None
    used_role: Role | None = None
    was_sent: bool = False
    was_iterated: bool = False
    # The loader went to code that was not read.
    escaped: bool = False
    batches_are_adjusted: bool = False
    batches_escaped: bool = False
    # A number is computed from the values of its images.
    batches_are_measured: bool = False
    layout: Layout = None
    dataset_name: str = "unknown"
    collate_name: str = "default"
    # Why its fate under spawn cannot be told, each with the path to what is not known.
    gaps: dict[Gap, str] = field(default_factory=dict)
    failures: list[PickleFailure] = field(default_factory=list)
    # The run that gave the layout, if nothing in that is a guess; and where that made the batch.
    sure_run: WorkerRun | None = None
    batch_node: Node | None = None

    @property
    def may_spawn(self) -> Guard:
        """When the workers start afresh, by spawn or forkserver. Without workers, when they would."""
        return self._working & (self.methods.afresh if self.methods else ALWAYS)

    @property
    def may_fork(self) -> Guard:
        """When the workers are copies of the main process. Without workers, when they would be."""
        return self._working & (self.methods.fork if self.methods else ALWAYS)

    @property
    def _working(self) -> Guard:
        return self.workers.some if self.guard.meets(self.workers.some) else ALWAYS


@dataclass(frozen=True)
class Iteration:
    loader: Loader
    node: Node
    stack: Stack
    guard: Guard
    # Where importing the script runs this iteration.
    on_import: Guard
    # The loop that repeats the iteration, if one does.
    epochs: Node | None
    # All the loops that are running, the iteration's own included.
    loops: tuple[LoopRun, ...]


@dataclass(frozen=True)
class Holder:
    """An object on the way from a loader to something that it holds."""

    made_at: Node | None
    class_name: Node | None
    # The assignment that put the next thing on the holder.
    stored_at: Node | None


FailureKind = Literal[
    "lambda",
    "local-function",
    "local-class",
    "renamed",
    "generator",
    "dict-view",
    "module",
    "handle",
    "main-guard",
    "notebook",
    "private-method",
    "recursive-getattr",
]


@dataclass(frozen=True)
class PickleFailure:
    """Something that a worker started by spawn would be sent, and cannot receive."""

    kind: FailureKind
    node: Node
    stack: Stack
    guard: Guard
    # Such as "a lambda" or "an open HDF5 file".
    description: str
    argument: SentArgument
    # The path through our own model of each object, for fixes and the verifier. People are shown `access`.
    path: str
    access: AccessPath
    # Outermost first.
    holders: tuple[Holder, ...]
    value: Value
    type_name: str = ""
    # False where the failure rests on a guess about code that was not read.
    is_certain: bool = True
    in_transform: bool = False
    is_dataset_class: bool = False
    # False if some platforms can send the value. The guard leaves those out.
    fails_everywhere: bool = True
    # The value, and all that pickle is in the middle of when it comes to it.
    within: tuple[Value, ...] = ()
    # The captured variables that cannot be pickled either, and those of which that is not known.
    stuck: tuple[str, ...] = ()
    unsure: tuple[str, ...] = ()

    @property
    def is_hosted(self) -> bool:
        """Whether the value is defined in a notebook for Colab or Kaggle."""
        return self.kind == "notebook" and self.node.definition.document.is_hosted

    @property
    def can_be_pickled(self) -> bool:
        """Whether pickling succeeds, so that it is the worker that fails as it loads the value."""
        return self.kind in ("main-guard", "notebook", "private-method", "recursive-getattr")

    @property
    def is_transform(self) -> bool:
        return self.in_transform and self.kind in ("lambda", "local-function", "local-class", "renamed")


@dataclass(frozen=True)
class PickleResult:
    """What is sent to a loader's workers; with no loader, what a dataset class would send."""

    loader: Loader | None
    iteration: Iteration | None
    failures: tuple[PickleFailure, ...]
    # The project's classes among the objects that are sent.
    classes: tuple[Definition | Node, ...]
    # Causes that are default arguments of the dataset's constructor.
    defaults: tuple[Value, ...] = ()
    # With no loader: where the workers of one would start afresh.
    may_spawn: Guard = ALWAYS


@dataclass(frozen=True)
class Use:
    """Something done to an object, such as a read from a file."""

    target: Object
    node: Node
    guard: Guard
    description: str = ""
    stack: Stack = ()
    # If the target is a pipeline: its step that acts.
    step: Object | None = None


@dataclass(frozen=True)
class Access:
    """A read or a write of a global, an attribute or an entry. A key of None is any item."""

    holder: Object | Scope
    key: object
    value: Value
    node: Node
    guard: Guard
    stack: Stack
    loops: tuple[LoopRun, ...]
    # How many facts there were by then.
    time: int


@dataclass(frozen=True, eq=False)
class Treatment:
    """One input going through one pipeline, step or hand-written operation, in a worker."""

    node: Node
    guard: Guard
    # The names of the input, and those of the pipeline.
    names: tuple[str, ...]
    pipeline: tuple[str, ...]
    given: Value | None
    result: Value | None
    # The first random step that moves pixels, and the numbers that were drawn for that by hand.
    geometry: Use | None
    draws: frozenset[object]
    # How many times the worker had set a generator's state.
    reseeds: int
    # The call treats several inputs alike.
    is_joint: bool = False


@dataclass(eq=False)
class WorkerRun:
    """What happened while one worker fetched a batch."""

    loader: Loader | None
    guard: Guard
    # How many questions had been asked when the run began: later ones may be about one sample.
    earlier_atoms: int = 0
    # How many calls were in progress.
    depth: int = 0
    # The uses of files and of random generators that the main process made.
    reads: list[Use] = field(default_factory=list)
    draws: list[Use] = field(default_factory=list)
    # The files and generators that a fresh worker gets by importing the program, each with where a
    # fork server makes it once for all workers.
    reimported: dict[Object, Guard] = field(default_factory=dict)
    accelerator_uses: list[Use] = field(default_factory=list)
    augmentations: list[Use] = field(default_factory=list)
    # The outermost pipelines that ran, once for each time; and those that are running.
    pipelines: list[Object] = field(default_factory=list)
    running: list[Object] = field(default_factory=list)
    knows_its_worker: bool = False
    # The outermost loop round each random draw, or None for one outside any.
    random_loops: list[Node | None] = field(default_factory=list)
    # Something in the run may put data on a device.
    may_place: bool = False
    has_foreign_stream: bool = False
    makes_views: bool = False
    # The worker does arithmetic on an image outside any pipeline.
    rescales_by_hand: bool = False
    # The worker initialiser, or some of what it calls, was not read.
    has_unread_start: bool = False
    # What the worker did with the main process's state, and the definitions that it ran.
    inherited: list[Access] = field(default_factory=list)
    changes: list[Access] = field(default_factory=list)
    definitions: set[Definition] = field(default_factory=set)
    # The structure of a library's sample is only the usual one.
    has_guessed_sample: bool = False
    treatments: list[Treatment] = field(default_factory=list)
    # The random steps that move pixels; and the name of each call that sets a generator's state.
    geometry: list[Use] = field(default_factory=list)
    reseeds: list[str] = field(default_factory=list)
    # The worker picks something with a random number of its own.
    picks_at_random: bool = False
    # The worker makes a tensor, and leaves its device to the default.
    uses_default_device: bool = False
    sets_default_device: bool = False


@dataclass(frozen=True)
class DatasetClass:
    """The special methods of a class that is, or is used as, a dataset."""

    name: str
    name_node: Node
    is_iterable: bool
    # False where a base that was not read may supply more.
    is_whole: bool
    # Its own methods and those that it inherits; None for one that was not read, such as a library's.
    methods: dict[str, Node | None]
    # The required and the possible number of arguments of `__getitem__`, after `self`.
    getitem_arity: tuple[int, int] | None


@dataclass(frozen=True)
class DatasetUse:
    loader: Loader
    cls: DatasetClass
    guard: Guard
    # The loader holds the dataset itself, not through a wrapper such as `Subset`.
    is_direct: bool
    # Only an annotation or `self` says that the dataset is of this class, so it may be of a subclass.
    is_assumed: bool


@dataclass(frozen=True)
class BadSample:
    """Something in a sample that the default collate rejects."""

    loader: Loader
    problem: Literal["type", "ragged"]
    description: str
    node: Node
    guard: Guard
    class_name: Node | None
    other: Node | None
    returned_at: Node | None
    evidence: Evidence


@dataclass(frozen=True)
class UnshardedStream:
    loader: Loader
    method: Node
    class_name: Node
    guard: Guard


@dataclass(frozen=True)
class IgnoredBatch:
    loader: Loader
    function: Node
    guard: Guard


@dataclass(frozen=True)
class ArgumentError:
    """Arguments that torch rejects."""

    loader: Loader
    node: Node
    guard: Guard
    error: str
    problem: str
    remedy: str
    # The error happens with the defaults, whatever the unknowns are.
    is_certain: bool = True


@dataclass(frozen=True)
class UnknownKeyword:
    loader: Loader
    name: str
    node: Node
    guard: Guard
    known: tuple[str, ...]


@dataclass(frozen=True)
class Mistake:
    """A fault that one statement shows by itself."""

    kind: Literal[
        "tensor-dataset",
        "patched-getitem",
        "rejected-input",
        "discarded-move",
        "input-dtype",
        "unguarded-log",
        "sigchld",
        "rebound-loader",
    ]
    node: Node
    guard: Guard
    description: str
    others: tuple[Node | None, ...] = ()


@dataclass(frozen=True)
class SharedOverwrite:
    """A transform set through one split of a dataset that other splits share."""

    node: Node
    dataset: Node
    guard: Guard


@dataclass(frozen=True)
class DeviceClash:
    node: Node
    guard: Guard
    evidence: Evidence
    is_model_call: bool
    # The expression that is at fault, and the placements of it and of what it meets.
    operand: Node
    placement: Placement
    other: Placement
    operand_is_on_cpu: bool
    stack: Stack
    # The operand is an optimizer's state.
    is_state: bool = False


@dataclass(frozen=True)
class SampledIteration:
    """An iteration of a loader whose `DistributedSampler` has not been seen to get the epoch."""

    iteration: Iteration
    role: Role | None
    sampler: Node
    shuffles: Guard


@dataclass(frozen=True)
class PlainLayers:
    """A list or dict in which a module keeps layers that nothing else registers."""

    node: Node
    kind: str
    attribute: str
    stored_at: Node | None
    class_name: Node | None
    # The attributes that each of the module's methods names.
    methods: dict[str, frozenset[str]]
    holds_only_layers: bool


@dataclass(frozen=True)
class HooksRun:
    """A data module that a real call made, of these classes, has given its loaders."""

    classes: tuple[Definition, ...]
