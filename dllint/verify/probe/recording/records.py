"""The plain data that the probe records. The verifier reads it back into the same classes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..plan import CallSite


class SampleRecord(NamedTuple):
    """One sample, as the dataset gives it."""

    # Its place in the dataset. A stream's samples have none.
    number: int | None
    # Digests of what it holds, and of the file or stored row that it was made from.
    content: int | None
    origin: int | None
    label: int | None
    # It has so many different values that no other sample equals it by chance.
    is_rich: bool
    # It has one array of measurements, and is no pair, set of views or text.
    is_single: bool
    is_finite: bool


@dataclass
class FetchRecord:
    """The samples of one batch."""

    # The process, and which of its passes this is.
    fetcher_key: str
    worker: int
    turn: int
    samples: list[SampleRecord]


@dataclass
class DrawsRecord:
    """The states of a worker's random generators, by name, before its first batch and after each of two."""

    fetcher_key: str
    worker: int
    states: dict[str, list[str]]
    # Those that are known to have got there by drawing alone.
    never_seeded: list[str]


@dataclass
class PassRecord:
    """A pass over a loader whose samples are recorded."""

    fetcher_keys: list[str]
    # How often its process had trained by then.
    steps: int
    batches: int = 0
    is_complete: bool = False


@dataclass
class WatchedLoader:
    key: str
    site: CallSite | None
    # Where the function that built it was called.
    caller: CallSite | None
    # The same for loaders round one dataset object.
    dataset: str
    is_stream: bool
    is_sequential: bool
    # It lists folders of classes, one after another.
    is_by_folder: bool
    workers: int
    classes: dict[str, int]
    # It stands for all further loaders from its line, once there have been too many.
    is_mixed: bool = False
    # Weights were changed in the middle of a pass.
    trains: bool = False
    most_batches: int = 0
    latest_batch: int = 0
    passes: list[PassRecord] = field(default_factory=list)
    # How many of its samples were fetched twice in a copy of the program, and how many of those differed.
    refetched: tuple[int, int] | None = None
    # "train" or "evaluation", if the user has said what it is for.
    role: str | None = None

    @property
    def subject(self) -> str:
        return {"train": "the training loader", "evaluation": "the evaluation loader"}.get(
            self.role or "", "this loader"
        )


@dataclass
class CallsRecord:
    """The outermost calls of one model, from one line, with one loader's data and in one mode."""

    key: str
    site: CallSite | None
    # The object; and the shapes of its weights, which identify it in another process.
    model: str
    shape: str
    loader: str | None
    time: float
    is_by_library: bool
    is_in_training_mode: bool
    # Its input is no other model's output.
    gets_data: bool
    # The kinds of dropout and batch norm that ran, in training mode and out of it.
    live_layers: list[str]
    idle_layers: list[str]
    # It gives a dict of losses, as a detector does only in training mode.
    gives_losses: bool
    is_restored: bool
    count: int = 0
    last_time: float = 0.0
    # How many of them got the input of the one before.
    repeats: int = 0
    # How often a `backward` came through it, and an optimizer then stepped its weights...
    backwards: int = 0
    steps: int = 0
    # ...all of which were in evaluation mode.
    idle_steps: int = 0
    # How many had NaN or infinity in both input and output, and the first one's batch and row.
    non_finite: int = 0
    first_non_finite: tuple[int, int] | None = None


@dataclass
class InputRecord:
    """A look at the first input of one call."""

    calls: str
    dtype: str
    shape: list[int]
    # For each channel of an image, or else just once: values from all over the batch, and its rows' means.
    values: list[list[float]]
    means: list[list[float]]
    # It is a tensor that the loader gave.
    is_from_batch: bool


@dataclass
class DeviceFault:
    code: str
    site: CallSite
    error: str
    # The outermost model that was running, and where it was called.
    model: str | None
    call: CallSite | None
    is_model_on_cpu: bool
    # The shape of the operand that was on the CPU.
    shape: list[int] | None
    loader: CallSite | None
