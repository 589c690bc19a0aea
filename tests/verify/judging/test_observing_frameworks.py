"""Under each framework, a sound program has no finding, and one with a fault has that one."""

import json
import textwrap

import pytest

from tests.verify.judging.test_observing import PARTS
from tests.verify.tools import PYTHON, run_cli, write

pytestmark = pytest.mark.long

# The source cannot show which way evaluation goes.
DATA = """
import os, sys
training, held_out = Photos(0, 256, normalized), Photos(1)
if os.path.exists("sound"):
    setattr(held_out, "pre" + "pare", normalized)
"""
PROGRAMS = {
    "lightning": """
        import lightning

        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = network()

            def training_step(self, batch):
                return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

            def validation_step(self, batch):
                self.log("right", (self.net(batch[0]).argmax(1) == batch[1]).float().mean())

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.01)

        trainer = lightning.Trainer(max_epochs=2, logger=False, enable_checkpointing=False, accelerator="cpu")
        trainer.fit(Task(), batches(training, shuffle=True), batches(held_out))
    """,
    "transformers": """
        import transformers

        class Task(nn.Module):
            def __init__(self):
                super().__init__()
                self.net = network()

            def forward(self, images, labels):
                scores = self.net(images)
                return {"loss": nn.functional.cross_entropy(scores, labels), "logits": scores}

        def collate(samples):
            return dict(zip(("images", "labels"), torch.utils.data.default_collate(samples)))

        options = transformers.TrainingArguments(
            "out", num_train_epochs=2, eval_strategy="epoch", save_strategy="no", report_to=[], use_cpu=True
        )
        transformers.Trainer(Task(), options, collate, training, held_out).train()
    """,
    "accelerate": """
        import accelerate

        parts = network(), batches(training, shuffle=True), batches(held_out)
        model, train_loader, val_loader = accelerate.Accelerator(cpu=True).prepare(*parts)
        fit(model, train_loader)
        print(score(model, val_loader))
    """,
    "compiled": """
        model = torch.compile(network(), backend="aot_eager")
        fit(model, batches(training, shuffle=True))
        print(score(model, batches(held_out)))
    """,
    "spawned": """
        if __name__ == "__main__":
            model, workers = network(), {"num_workers": 1, "multiprocessing_context": "spawn"}
            fit(model, batches(training, shuffle=True, **workers))
            print(score(model, batches(held_out, **workers)))
    """,
    "torchrun": """
        torch.distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(network())
        fit(model, batches(training, sampler=torch.utils.data.DistributedSampler(training)))
        print(score(model, batches(held_out)))
        torch.distributed.destroy_process_group()
    """,
}
TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr",
    "127.0.0.1",
    "--nproc-per-node",
    "2",
]


@pytest.mark.parametrize("is_sound", [True, False], ids=["sound", "faulty"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_short_passes_show_the_fault_and_no_other(name, is_sound, tmp_path):
    if name in ("lightning", "transformers", "accelerate"):
        pytest.importorskip(name)
    files = {"main.py": PARTS + DATA + textwrap.dedent(PROGRAMS[name]), "sound" if is_sound else "faulty": ""}
    launcher = TORCHRUN if name == "torchrun" else []
    run, findings = run_cli(write(tmp_path, files), "--batches", "6", "--", PYTHON, *launcher, "main.py")
    assert run.stderr == ""
    confirmed = [found["code"] for found in findings if found["verdict"]["status"] == "confirmed"]
    assert confirmed == ([] if is_sound else ["LDR301"])
    passed = {check["codes"][0] for check in json.loads(run.stdout)["checks"] if check["result"] == "passed"}
    assert passed >= {"LDR210", "LDR302", "LDR303", "LDR306", "LDR309", "LDR406", "LDR410", "LDR509"}
