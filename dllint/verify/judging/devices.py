"""LDR401, LDR402, LDR404 and LDR409: what would have raised on a real GPU."""

from __future__ import annotations

from dllint.verify.judging.observation import Judgement, Observation, ObservedSite
from dllint.verify.judging.recording import Recording
from dllint.verify.probe.recording.records import DeviceFault

CODES = ("LDR401", "LDR402", "LDR404", "LDR409")
_MESSAGES = {
    "LDR401": "this input is on the CPU, but the model is on a GPU, so the call raises RuntimeError",
    "LDR402": "a tensor on the CPU meets one on a GPU here, which raises RuntimeError",
    "LDR404": "a tensor on the CPU meets the model's device here, so `forward` raises RuntimeError",
    "LDR409": "a tensor on a GPU is given to NumPy here, which raises TypeError",
    "LDR109": "a forked worker uses the GPU here, which raises RuntimeError",
}
_REMEDIES = {
    "LDR401": "move the input to the model's device",
    "LDR402": "move both to one device",
    "LDR404": "make it on the input's device, or register it as a buffer or a submodule",
    "LDR409": "call `.cpu()` on it first",
    "LDR109": "keep samples on the CPU, and move each batch in the loop",
}


def faults(recording: Recording) -> Judgement:
    lacking = None
    if not recording.is_simulated:
        lacking = "no GPU was pretended; on a machine with none, `--simulate-gpu` does that"
    elif not recording.has_used_the_gpu:
        lacking = "the program moved nothing to the pretended GPU"
    elif recording.has_crashed:
        lacking = "the program failed before its end"
    observations = [observation_of(fault) for fault in recording.device_faults]
    return Judgement(CODES, "Tensors on different devices", lacking, observations)


def observation_of(fault: DeviceFault) -> Observation:
    message, remedy = _MESSAGES[fault.code], _REMEDIES[fault.code]
    if fault.is_model_on_cpu:
        message = "this input is on a GPU, but the model is on the CPU, so the call raises RuntimeError"
        remedy = "move the model to the input's device"
    measurement = f"on a GPU it raises {fault.error}"
    if fault.shape is not None and not fault.is_model_on_cpu and fault.code != "LDR409":
        measurement += f"\nthe tensor on the CPU has shape {tuple(fault.shape)}"
    related = [
        ObservedSite(fault.site, "it raises here", "use"),
        ObservedSite(fault.call, f"in this call of `{fault.model}`", "step"),
        ObservedSite(fault.loader, "with a batch of this loader", "loader"),
    ]
    return Observation(fault.code, message, remedy, measurement, related, "error", is_simulated=True)
