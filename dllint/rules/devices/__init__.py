"""Rules about models and devices.

Where these rules take a value to be:

- Moved to "cuda", "mps", a number, or an unknown named like `args.device`: on an accelerator.
- Moved to any other unknown, or a model handed to unread code: unknown.
- A tensor made without `device=`: on the CPU, unless the program sets a default device or tensor type.
- A batch: on the CPU, unless the dataset, the collate, Lightning, Fabric or Accelerate may place it.
- A model after Lightning's `fit`, `validate`, `test` or `predict`: on the CPU, if all of the trainer is
  known and it does not shard.
- A model from `load_from_checkpoint`: on its `map_location`, or its trainer's `accelerator`, or unknown.
- Made under `with torch.device(...)`, or loaded with `map_location=`: on that device.

`DataParallel`, and `DistributedDataParallel` with `device_ids`, move their own inputs.
"""
