"""What libraries do. Each file has one `register`, and is listed here."""

from __future__ import annotations

from dllint.flow.core.knowledge import Knowledge
from dllint.libraries.configuration import (
    attribute_dicts,
    files,
    hydra,
    omegaconf,
    options,
    parsers,
    python_files,
    registries,
    resolvers,
    targets,
)
from dllint.libraries.data import converting, numpy, numpy_random, pandas, scikit_learn, stores
from dllint.libraries.stdlib import (
    handles,
    paths,
    platforms,
    processes,
    randomness,
    records,
    start_methods,
)
from dllint.libraries.torch import (
    checkpoints,
    datasets,
    devices,
    distributed,
    functions,
    layers,
    loaders,
    losses,
    nn,
    optimizers,
    schedulers,
    tensors,
    weight_norm,
)
from dllint.libraries.training import (
    huggingface,
    lightning,
    lightning_cli,
    lightning_state,
    observers,
    pretrained,
    training_arguments,
    ultralytics,
)
from dllint.libraries.training import loaders as other_loaders
from dllint.libraries.vision import albumentations, by_hand, imaging, monai, presets, timm, torchvision

_LIBRARIES = (
    *(handles, paths, platforms, processes, randomness, records, start_methods),
    *(datasets, devices, functions, loaders, nn, tensors),
    *(checkpoints, distributed, layers, losses, optimizers, schedulers, weight_norm),
    *(albumentations, imaging, monai, presets, timm, torchvision),
    *(huggingface, lightning, lightning_cli, lightning_state, other_loaders),
    *(observers, pretrained, training_arguments, ultralytics),
    *(attribute_dicts, files, hydra, omegaconf, options, parsers),
    *(python_files, registries, resolvers, targets),
    *(numpy, numpy_random, pandas, scikit_learn),
    stores,
    # These watch calls that the others model.
    *(by_hand, converting),
)


def register(knowledge: Knowledge) -> None:
    for library in _LIBRARIES:
        library.register(knowledge)
