"""Generated images, the ways to feed one to a pipeline or a dataset, and what comes out."""

from __future__ import annotations

import contextlib
import copy
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..failures import Failure, attempt
from ..tools import patched

# Takes a height x width x RGB array of bytes.
Runner = Callable[[Any], Any]

# One colour an image, so that crops, flips and resizing leave its values alone.
COLOURS = ((200, 120, 40), (40, 120, 200), (128, 128, 128))
SIDES = (256, 640)


def numpy() -> Any:
    return importlib.import_module("numpy")


def flat(colour: tuple[int, int, int], side: int) -> Any:
    return numpy().full((side, side, 3), colour, dtype="uint8")


def textured(side: int) -> Any:
    return numpy().random.default_rng(0).integers(0, 256, (side, side, 3), dtype="uint8")


def as_pil(image: Any) -> Any:
    return importlib.import_module("PIL.Image").fromarray(image)


def as_tensor(image: Any) -> Any:
    return sys.modules["torch"].from_numpy(image.copy()).permute(2, 0, 1)


FORMS: dict[str, Callable[[Any, Any], Any]] = {
    "a PIL image": lambda pipeline, image: pipeline(as_pil(image)),
    "an array": lambda pipeline, image: pipeline(image.copy()),
    "`image=` an array": lambda pipeline, image: pipeline(image=image.copy()),
    "a byte tensor": lambda pipeline, image: pipeline(as_tensor(image)),
    "a float tensor": lambda pipeline, image: pipeline(as_tensor(image) / 255),
    "a grey PIL image": lambda pipeline, image: pipeline(as_pil(image).convert("L")),
    "a dict": lambda pipeline, image: pipeline({"image": as_tensor(image).float()}),
    "a PIL image and a target": lambda pipeline, image: pipeline(as_pil(image), None),
}


def common_form(pipelines: list[Any]) -> tuple[list[Runner], int]:
    """Returns runners for the first form and size of input that every pipeline accepts."""
    first: Failure | None = None
    for side in SIDES:
        for feed in FORMS.values():
            runners = [_runner(feed, pipeline) for pipeline in pipelines]
            failure = attempt(lambda: [picture_in(run(textured(side))) for run in runners])  # noqa: B023
            if failure is None:
                return runners, side
            first = first or failure
    raise ValueError(f"no generated image gets through; for a PIL image: {first}")


def _runner(feed: Callable[[Any, Any], Any], pipeline: Any) -> Runner:
    return lambda image: feed(pipeline, image)


def picture_in(result: Any) -> Any:
    """Returns the first image in a sample."""
    found = next(_pictures(result), None)
    if found is None:
        raise ValueError(f"the result holds no image: it is a {type(result).__name__}")
    return found


def _pictures(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield from _pictures(list(value.values()))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _pictures(item)
    elif hasattr(type(value), "getbands") or (hasattr(type(value), "ndim") and value.ndim >= 1):
        yield value


@dataclass(frozen=True)
class Output:
    type: str
    channels: int
    size: tuple[int, ...]
    # The median of each channel, which padding and erasing leave alone.
    values: tuple[float, ...]


def output_of(result: Any) -> Output:
    picture, np = picture_in(result), numpy()
    is_tensor = isinstance(picture, sys.modules["torch"].Tensor)
    if is_tensor:
        kind, array = f"a {str(picture.dtype)[6:]} tensor", picture.detach().cpu().double().numpy()
    else:
        array = np.asarray(picture)
        kind = "a PIL image" if hasattr(picture, "getbands") else f"a {array.dtype} array"
    while array.ndim > 3:
        array = array[0]
    if array.ndim < 3:
        array = array[None]
    elif array.shape[-1] <= 4 < array.shape[0] or (not is_tensor and array.shape[-1] <= 4):
        array = np.moveaxis(array, -1, 0)
    values = np.median(array.reshape(len(array), -1), axis=1)
    return Output(kind, len(array), tuple(array.shape[1:]), tuple(map(float, values)))


class DatasetFeed:
    """Runs a dataset's hand-written steps, by having every image reader give the generated image."""

    def __init__(self, dataset: Any, model: Any) -> None:
        self.dataset = copy.copy(dataset)
        # Data held in memory is taken from `model`, so that two datasets start from the same values.
        self.same_input = False
        for name, value in getattr(model, "__dict__", {}).items():
            own = vars(dataset).get(name)
            if _is_images(value) and _is_images(own) and value.shape[1:] == own.shape[1:]:
                setattr(self.dataset, name, value)
                self.same_input = True

    def __call__(self, image: Any) -> Any:
        readers: dict[tuple[str, str], Callable[[], Any]] = {
            ("PIL.Image", "open"): lambda: as_pil(image),
            ("cv2", "imread"): lambda: image[..., ::-1].copy(),
            ("torchvision.io", "read_image"): lambda: as_tensor(image),
            ("torchvision.io", "decode_image"): lambda: as_tensor(image),
            ("skimage.io", "imread"): image.copy,
            ("imageio", "imread"): image.copy,
        }
        methods: list[Any] = [vars(cls).get("__getitem__") for cls in type(self.dataset).__mro__]
        namespaces = [method.__globals__ for method in methods if hasattr(method, "__globals__")]
        with contextlib.ExitStack() as stack:
            for (module, name), read in readers.items():
                original = getattr(sys.modules.get(module), name, None)
                if original is None:
                    continue
                reader = self._counted(read)
                stack.enter_context(patched(sys.modules[module], name, reader))
                for namespace in namespaces:
                    for alias in [key for key, value in namespace.items() if value is original]:
                        stack.callback(namespace.__setitem__, alias, original)
                        namespace[alias] = reader
            return first_sample(self.dataset)

    def _counted(self, read: Callable[[], Any]) -> Callable[..., Any]:
        def reader(*arguments: Any, **keywords: Any) -> Any:
            self.same_input = True
            return read()

        return reader


def _is_images(value: Any) -> bool:
    return hasattr(type(value), "ndim") and value.ndim >= 2


def first_sample(dataset: Any) -> Any:
    if isinstance(dataset, sys.modules["torch.utils.data"].IterableDataset):
        return next(iter(dataset))
    return dataset[0]
