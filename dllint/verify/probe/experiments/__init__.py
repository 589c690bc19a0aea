"""Each experiment tests the predictions of one rule, or of a few."""

from __future__ import annotations

import importlib

from ..plan import Prediction, ProbePlan
from .experiment import Experiment

# By name, so that a program imports only the experiments that its findings need.
EXPERIMENTS = {
    **dict.fromkeys(("LDR101", "LDR102", "LDR103", "LDR104", "LDR105", "LDR106"), "starting.Unsendable"),
    "LDR107": "starting.Unguarded",
    "LDR108": "forking.SharedOffset",
    "LDR109": "forking.CudaInWorker",
    "LDR201": "datasets.NoIndex",
    "LDR202": "datasets.MissingMethod",
    "LDR203": "batches.Uncollatable",
    "LDR204": "batches.Ragged",
    "LDR205": "datasets.NotTensors",
    "LDR206": "datasets.PatchedInstance",
    "LDR207": "repetition.Unsharded",
    "LDR208": "repetition.RepeatedDraws",
    "LDR301": "pipelines.Mismatch",
    "LDR302": "pipelines.Mismatch",
    "LDR303": "steps.RandomInEvaluation",
    "LDR304": "steps.SharedTransform",
    "LDR305": "steps.WrongOrder",
    "LDR401": "devices.MixedDevices",
    "LDR402": "devices.MixedDevices",
    "LDR403": "devices.DroppedMove",
    "LDR404": "devices.MixedDevices",
    "LDR405": "models.Unregistered",
    "LDR407": "devices.MixedTypes",
    "LDR408": "models.NegativeArgument",
    "LDR501": "arguments.Rejected",
    "LDR502": "arguments.Rejected",
    "LDR503": "repetition.SameOrder",
    "LDR504": "forking.UnnoticedDeath",
    "LDR505": "batches.UnusedBatch",
    "LDR506": "arguments.ReboundName",
}


def start_experiment(prediction: Prediction, plan: ProbePlan) -> Experiment:
    module, name = EXPERIMENTS[prediction.code].split(".")
    cls: type[Experiment] = getattr(importlib.import_module(f".{module}", __name__), name)
    return cls(prediction, plan)
