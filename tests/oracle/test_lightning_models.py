"""The modes and devices that the real Lightning leaves, beside what dllint says of them."""

import inspect
import re
from pathlib import Path

import pytest

from dllint.libraries.training.lightning_models import TRAINER_KEYWORDS

lightning = pytest.importorskip("lightning")
torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore")

HEAD, *CASES = (Path(__file__).parents[1] / "rules/cases/lightning_models.md").read_text().split("\n## ")
BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)


def cases_about(*starts):
    chosen = [case for case in CASES if case.startswith(starts)]
    return [pytest.param(BLOCK.search(case)[1], id=case.partition("\n")[0]) for case in chosen]


@pytest.fixture
def program(tmp_path, monkeypatch):
    """The page's prelude, in a folder that has a checkpoint of a model in evaluation mode."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "program"}
    exec(BLOCK.search(HEAD)[1], names)
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu")
    trainer.fit(names["Tagger"]().eval(), names["batches"]())
    trainer.save_checkpoint("tagger.ckpt")
    return names


@pytest.mark.parametrize("code", cases_about("fit "))
def test_the_whole_model_is_trained_in_evaluation_mode_just_where_that_is_reported(program, code):
    is_off = []

    def training_step(self, batch, index):
        is_off.append(not any(module.training for module in self.modules()))
        return torch.zeros((), requires_grad=True)

    program["Tagger"].training_step = training_step
    exec(code, program)
    assert set(is_off) == {"LDR410" in code}


@pytest.mark.parametrize("code", cases_about("a trained model is s", "a restored model switches"))
def test_it_ends_in_training_mode_just_where_that_is_reported(program, code):
    exec(code, program)
    assert program["tagger"].training == ("LDR406" in code)


def test_a_restored_model_is_in_training_mode(program):
    assert all(module.training for module in program["Tagger"].load_from_checkpoint("tagger.ckpt").modules())


def test_a_restored_model_is_where_it_is_mapped(program):
    """Only the meta device is at hand, and no weights can be copied from it."""

    class Empty(program["Tagger"]):
        def load_state_dict(self, weights, strict):
            return super().load_state_dict(self.state_dict(), strict)

    assert Empty.load_from_checkpoint("tagger.ckpt", "meta").device.type == "meta"


@pytest.mark.parametrize("stage", ["fit", "validate", "test", "predict"])
def test_each_stage_keeps_the_modes_and_ends_with_a_move_to_the_cpu(program, stage):
    moves = []

    class Watched(program["Tagger"]):
        def test_step(self, batch, index):
            return None

        predict_step = test_step

        def to(self, *arguments):
            moves.append("to")
            return super().to(*arguments)

        def cpu(self):
            moves.append("cpu")
            return super().cpu()

    model = Watched()
    model.body.eval()
    getattr(lightning.Trainer(max_epochs=1), stage)(model, program["batches"]())
    assert (model.training, model.head.training, model.body.training) == (True, True, False)
    assert moves[-1] == "cpu"


def test_the_trainers_keywords():
    assert inspect.signature(lightning.Trainer).parameters.keys() == TRAINER_KEYWORDS
