"""Notes which sinks the analysis reaches, since a silent case proves nothing if it reaches none."""

import contextlib
from dataclasses import replace

import pytest

from dllint.domains.arrays import PLACEMENT, Array
from dllint.domains.data.datasets import Dataset
from dllint.domains.facts import Loader, PickleResult
from dllint.domains.images.pipelines import Step
from dllint.domains.models import TRAINING, Model
from dllint.engine.running import runner
from dllint.flow.core.values import Object

# By a page's first digit. Any one of them will do, and on other pages any sink at all.
SINKS = {
    "1": {"loader", "dataset"},
    "2": {"loader", "dataset"},
    "3": {"loader", "transform", "model"},
    "4": {"model", "tensor"},
    "5": {"loader"},
}


def sinks_of(page):
    every = set().union(*SINKS.values())
    return SINKS.get(page.removeprefix("LDR")[0], every)


@contextlib.contextmanager
def reached_sinks():
    """A set that the analysis fills, if it runs in this process."""
    reached, run_root = set(), runner.run_root

    def watch(m, callee, arguments, result):
        # It must spend none of the analysis's steps, so it takes no notice of guards.
        if any(map(_is_a_model, _objects(callee))):
            reached.add("model")
        for made in _objects(result):
            if isinstance(made.behaviour, Step):
                reached.add("transform")
            if isinstance(made.behaviour, Dataset):
                reached.add("dataset")
            if isinstance(made, Array):
                reached.add("tensor")

    def watched(root, context, variant):
        run = run_root(root, replace(context, tracer=watch), variant)
        if run.of(Loader):
            reached.add("loader")
        if run.of(PickleResult):
            reached.add("dataset")
        if root.kind in ("forward", "layers"):
            reached.add("model")
        if run.settled:
            reached.add("tensor")
        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "run_root", watched)
        yield reached


def _objects(value):
    alternatives = getattr(value, "alternatives", [(None, value)])
    return [alternative for _, alternative in alternatives if isinstance(alternative, Object)]


def _is_a_model(value):
    return isinstance(value.behaviour, Model) or PLACEMENT in value.state or TRAINING in value.state
