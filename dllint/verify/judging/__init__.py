"""Judges what the probe has recorded of a run. Where the evidence is thin, a check is not made."""

from __future__ import annotations

from dllint.verify.judging import devices, inputs, modes, splits, workers
from dllint.verify.judging.observation import Judgement
from dllint.verify.judging.recording import Recording

# In the order in which they are listed. These need no model, so `check_loaders` has them too.
DATA_JUDGES = (
    inputs.non_finite,
    inputs.scale,
    inputs.form,
    splits.varying_samples,
    splits.overlap,
    splits.class_numbers,
    splits.label_order,
    workers.duplicates,
    workers.draws,
)
_JUDGES = (*DATA_JUDGES, modes.evaluation_mode, modes.training_mode, devices.faults)


def judge(recording: Recording) -> list[Judgement]:
    return [judge_one(recording) for judge_one in _JUDGES]
