"""What `verify -- COMMAND` finds with no finding of the source: each fault, and its near misses."""

import json
import textwrap

import pytest

from tests import warm
from tests.verify.tools import PYTHON, lint, run_cli, watched, write

PARTS = '''
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, get_worker_info

torch.manual_seed(0)

def scaled(image):
    return image / 255

class Photos(Dataset):
    """Reddish, so that the order of the channels shows."""

    def __init__(self, seed, count=64, prepare=scaled, classes=("cat", "dog")):
        noise = torch.Generator().manual_seed(seed)
        self.images = torch.randint(0, 256, (count, 3, 12, 12), generator=noise).float()
        self.images[:, 0, :6], self.images[:, 2, :6] = 255, 0
        self.labels = torch.randint(0, 2, (count,), generator=noise).tolist()
        self.prepare = prepare
        self.class_to_idx = {name: number for number, name in enumerate(classes)}

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.prepare(self.images[index]), self.labels[index]

def network():
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.2), *head)

def batches(data, **options):
    return DataLoader(data, batch_size=8, **options)

def fit(model, loader, prepare=nn.Module.train):
    prepare(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

@torch.no_grad()
def score(model, loader, prepare=nn.Module.eval):
    prepare(model)
    return sum((model(images).argmax(1) == labels).sum().item() for images, labels in loader)

def run(training, evaluation, epochs=1, **options):
    model = network()
    train_loader = batches(training, shuffle=True, **options)
    val_loader = batches(evaluation)
    for _ in range(epochs):
        fit(model, train_loader)
        print(score(model, val_loader))
    return model

def normalized(image):
    return (image / 255 - 0.45) / 0.22

def flipped(image):
    return (image.flip(2) if torch.rand(()) < 0.5 else image) / 255
'''
STREAM = """
class Stream(IterableDataset):
    def __iter__(self):
        data, worker = Photos(0), get_worker_info()
        return (data[at] for at in {numbers})
fit(network(), batches(Stream(), num_workers=2, multiprocessing_context="fork"))
"""
NOISY = """
class Noisy(Photos):
    noise = np.random.default_rng(0)
    def __getitem__(self, index):
        return self.images[index] / 255 + self.noise.normal(), self.labels[index]
def reseed(worker):
    Noisy.noise = np.random.default_rng(get_worker_info().seed)
fit(network(), batches(Noisy(0), shuffle=True, num_workers=2, multiprocessing_context="fork", {option}))
"""
FILES = """
import pathlib
class Files(Dataset):
    def __init__(self, name, numbers, noise):
        folder = pathlib.Path(__file__).with_name(name)
        folder.mkdir()
        self.paths, self.noise = [folder / f"{{name}}{{at}}.npy" for at in numbers], noise
        for at, path in zip(numbers, self.paths):
            np.save(path, np.random.default_rng(at).random((3, 12, 12), dtype="float32"))
    def __len__(self):
        return len(self.paths)
    def __getitem__(self, index):
        return torch.from_numpy(np.load(self.paths[index])) + self.noise * torch.rand(()), index % 2
run(Files("a", [*range(64)] * {repeats}, 0.01), Files("b", range({first}, {first} + 32), 0))
"""
COMPILED = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = network()
    def forward(self, images):
        return self.layers(images)
model = torch.compile(Net(), backend="eager")
fit(model, batches(Photos(0), shuffle=True))
"""
TRAINED = "model = run(Photos(0), Photos(1))\n"
# For each: the program, the code that it must get, and a part of the measurement.
FAULTY = {
    "unnormalized evaluation": (
        "run(Photos(0, prepare=normalized), Photos(1))",
        "LDR301",
        "in evaluation: mean 0.49",
    ),
    "bytes in evaluation": ("run(Photos(0), Photos(1, prepare=lambda image: image))", "LDR301", "to 255"),
    "other constants": (
        "run(Photos(0, prepare=normalized), Photos(1, prepare=lambda image: (image / 255 - 0.5) / 0.5))",
        "LDR301",
        "one level of a pixel",
    ),
    "a prediction with no loader": (TRAINED + "print(model(Photos(1).images[:4]))", "LDR301", "to 255"),
    "reversed channels": (
        "run(Photos(0), Photos(1, prepare=lambda image: image.flip(0) / 255))",
        "LDR302",
        "channel means",
    ),
    "flips, seen in two epochs": ("run(Photos(0), Photos(1, prepare=flipped), epochs=2)", "LDR303", "of 64"),
    "a quarter is shared": (
        "data = Photos(0, 112)\nrun(Subset(data, range(64)), Subset(data, range(48, 112)))",
        "LDR306",
        "16 of 64 evaluation samples",
    ),
    "copied files, augmented": (FILES.format(first=0, repeats=1), "LDR306", "32 of 32 evaluation samples"),
    "oversampled files": (FILES.format(first=48, repeats=2), "LDR306", "16 of 32 evaluation samples"),
    "a compiled model in training mode": (
        COMPILED + "print(score(model, batches(Photos(1)), nn.Module.train))",
        "LDR406",
        "batch norm and dropout",
    ),
    "a compiled part in training mode": (
        COMPILED + "print(score(nn.Sequential(model, nn.Identity()), batches(Photos(1)), nn.Module.train))",
        "LDR406",
        "batch norm and dropout",
    ),
    "a class is absent": (
        "run(Photos(0, classes=('ant', 'bee', 'cat')), Photos(1, classes=('ant', 'cat')))",
        "LDR309",
        "'cat' is 2 in training and 1 in evaluation",
    ),
    "a NaN": (
        "data = Photos(1)\ndata.images[37, 0, 0, 0] = torch.nan\nrun(Photos(0), data)",
        "LDR210",
        "`dataset[37]`",
    ),
    "sorted labels": (
        "data = Photos(0)\ndata.labels.sort()\nfit(network(), batches(data))",
        "LDR509",
        "the label changes once",
    ),
    "evaluation in training mode": (
        TRAINED + "print(score(model, batches(Photos(2)), nn.Module.train))",
        "LDR406",
        "batch norm and dropout",
    ),
    "training in evaluation mode": (
        TRAINED + "fit(model, batches(Photos(0), shuffle=True), lambda model: None)",
        "LDR410",
        "in 8 of 16 steps",
    ),
}
FAULTY_UNDER_FORK = {
    "flips, seen in a copy": ("run(Photos(0), Photos(1, prepare=flipped))", "LDR303", "of 12"),
    "an unsharded stream": (STREAM.format(numbers="range(64)"), "LDR207", "64 of the 64 items"),
    "a copied generator": (NOISY.format(option=""), "LDR208", "its state was the same"),
}
SOUND = {
    "plain": "run(Photos(0, prepare=normalized), Photos(1, prepare=normalized), epochs=2)",
    "augmented training": "run(Photos(0, prepare=lambda image: flipped(image) * torch.rand(())), Photos(1))",
    "normalized in the loop": """
        model = network()
        model.register_forward_pre_hook(lambda module, given: given[0] / 255)
        fit(model, batches(Photos(0, prepare=lambda image: image), shuffle=True))
        print(score(model, batches(Photos(1, prepare=lambda image: image))))
    """,
    "another model gets another scale": TRAINED
    + "other = nn.Sequential(nn.Flatten(), nn.Linear(432, 2))\n"
    + "print(score(other, batches(Photos(1, prepare=lambda image: image))))",
    "a dummy input": "model = run(Photos(0), Photos(1))\nprint(model(torch.randn(2, 3, 12, 12)).shape)",
    "training accuracy": """
        model, loader = network(), batches(Photos(0, prepare=flipped), shuffle=True)
        fit(model, loader)
        print(score(model, loader), score(model, batches(Photos(1))))
    """,
    "folds with new models": """
        data = Photos(0, 128)
        first, second = Subset(data, range(64)), Subset(data, range(64, 128))
        run(first, second), run(second, first)
    """,
    "other files": FILES.format(first=64, repeats=2),
    "a compiled model": COMPILED + "print(score(model, batches(Photos(1))))",
    "a last class is absent": "run(Photos(0, classes='abc'), Photos(1, classes='ab'))",
    "a NaN that the model fills": """
        data, model = Photos(0), network()
        data.images[37, 0, 0, 0] = torch.nan
        model.register_forward_pre_hook(lambda module, given: given[0].nan_to_num())
        fit(model, batches(data, shuffle=True))
    """,
    "sorted evaluation": "data = Photos(1)\ndata.labels.sort()\nrun(Photos(0), data)",
    "test-time augmentation": """
        model = network()
        fit(model, batches(Photos(0), shuffle=True))
        test_loader = batches(Photos(1, prepare=flipped))
        print([score(model, test_loader) for _ in range(4)])
    """,
    "Monte Carlo dropout": TRAINED
    + "print(score(model, batches(Photos(2)), lambda model: model[2].train()))",
    "frozen batch norm": "fit(network(), batches(Photos(0), shuffle=True), lambda model: model[1].eval())",
}
SOUND_UNDER_FORK = {
    "a sharded stream": STREAM.format(numbers="range(worker.id, 64, 2)"),
    "a reseeded generator": NOISY.format(option="worker_init_fn=reseed"),
}
ON_A_GPU = """
model = network().cuda()
weights = torch.ones(2)
for images, labels in batches(Photos(0), shuffle=True):
    scores = model(images)  # LDR401
    scores = model(images.cuda()) * weights  # LDR402
    print(scores.detach().numpy())  # LDR409
    print((scores * torch.tensor(2.0))[:, torch.tensor([1])].cpu().detach().numpy())

class Shifted(nn.Linear):
    def forward(self, rows):
        return super().forward(rows) + torch.ones(2)  # LDR404
print(Shifted(2, 2).cuda()(scores))
"""
needs_fork = pytest.mark.skipif("sys.platform != 'linux'", reason="needs fork")


def cases(anywhere, under_fork):
    return [*anywhere, *(pytest.param(name, marks=needs_fork) for name in under_fork)]


def program(folder, body):
    return write(folder, {"main.py": PARTS + textwrap.dedent(body)}) / "main.py"


def observed(folder, body, **options):
    verified = watched(program(folder, body), **options)
    assert (verified.trouble, verified.ending) == (None, None)
    return verified


def results(verified):
    return {code: check.result for check in verified.coverage.checks for code in check.codes}


def line_of(place):
    with open(place.path) as file:
        return file.readlines()[place.line - 1].strip()


@pytest.mark.parametrize("name", cases(FAULTY, FAULTY_UNDER_FORK))
def test_a_fault_is_confirmed_with_its_measurement(name, tmp_path):
    body, code, measurement = (FAULTY | FAULTY_UNDER_FORK)[name]
    verified = observed(tmp_path, body)
    assert [(found.code, found.verdict.status) for found in verified.findings] == [(code, "confirmed")]
    assert measurement in verified.findings[0].verdict.detail
    assert results(verified)[code] == "found"


@pytest.mark.parametrize("name", cases(SOUND, SOUND_UNDER_FORK))
def test_a_near_miss_is_left_alone(name, tmp_path):
    verified = observed(tmp_path, (SOUND | SOUND_UNDER_FORK)[name])
    assert verified.findings == []
    assert results(verified)["LDR410"] == "passed"


def test_a_finding_names_the_loaders_and_the_calls(tmp_path):
    (finding,) = observed(tmp_path, FAULTY["unnormalized evaluation"][0]).findings
    assert line_of(finding.location).startswith("return DataLoader(")
    assert {item.message: line_of(item.location)[:14] for item in finding.related} == {
        "the evaluation data": "val_loader = b",
        "the model is evaluated here": "return sum((mo",
        "the training data": "train_loader =",
        "it is trained here": "nn.functional.",
    }


def test_a_check_without_evidence_is_not_made(tmp_path):
    verified = observed(tmp_path, "fit(network(), batches(Photos(0), shuffle=True))")
    made = {code for code, result in results(verified).items() if result != "not made"}
    assert made == {"LDR210", "LDR410", "LDR509"}
    assert all(check.reason for check in verified.coverage.checks if check.result == "not made")


def test_overlap_that_augmentation_would_hide_is_not_passed(tmp_path):
    body = "run(Photos(0, prepare=lambda image: image / 255 + torch.rand(()) / 100), Photos(0, 32), epochs=2)"
    assert results(observed(tmp_path, body))["LDR306"] == "not made"


@pytest.mark.parametrize(
    ("sample", "result"),
    [
        ("{'image': flipped(image), 'valid_mask': torch.ones_like(image)}", "found"),
        ("{'image': scaled(image), 'mask': (image > 99).float()}", "passed"),
        ("{'image': flipped(image), 'other': flipped(image)}", "not made"),
        ("{'image': flipped(image), 'target': (image > 99).float()}", "not made"),
        ("{'image': flipped(image), 'without_mask': scaled(image)}", "not made"),
    ],
)
def test_a_mask_is_no_second_view(sample, result, tmp_path):
    body = f"""
        model, loader = network(), batches(Photos(1, prepare=lambda image: {sample}))
        for _ in range(2):
            fit(model, batches(Photos(0), shuffle=True))
            print(score(model, ((inputs["image"], labels) for inputs, labels in loader)))
    """
    assert results(observed(tmp_path, body))["LDR303"] == result


def test_training_mode_on_batches_made_by_hand_is_not_passed(tmp_path):
    body = """
        model, data = network(), Photos(0)
        by_hand = [(data.images[at : at + 8] / 255, torch.tensor(data.labels[at : at + 8])) for at in (0, 8)]
        for _ in range(2):
            fit(model, by_hand)
            print(score(model, by_hand, lambda model: None))
        fit(model, by_hand)
        model.eval()
        print(model(data.images[:8] / 255))
    """
    assert results(observed(tmp_path, body))["LDR406"] == "not made"


@pytest.mark.parametrize(
    ("model", "result"), [("run(Photos(0), Photos(1))", "not made"), ("network()", "found")]
)
def test_only_a_fitted_model_may_be_sampled_in_training_mode(model, result, tmp_path):
    body = f"""
        model = {model}
        test_loader = DataLoader(Photos(2), 8)
        print([score(model, test_loader, nn.Module.train) for _ in range(4)])
    """
    assert results(observed(tmp_path, body))["LDR406"] == result


def test_a_comment_hides_an_observation(tmp_path):
    body = "data = Photos(0)\ndata.labels.sort()\nfit(network(), DataLoader(data, 8))  # noqa: LDR509"
    verified = observed(tmp_path, body)
    assert (verified.findings, results(verified)["LDR509"]) == ([], "suppressed")


def test_each_device_fault_is_found_in_one_run(tmp_path):
    findings = observed(tmp_path, ON_A_GPU, simulate_gpu=True).findings
    assert [found.code for found in findings] == ["LDR401", "LDR402", "LDR409", "LDR404"]
    assert all(line_of(found.location).endswith(found.code) for found in findings)
    assert {found.verdict.evidence for found in findings} == {"simulated"}


def test_the_pretended_gpu_is_the_accelerator(tmp_path):
    body = """
        device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
        model = network().to(device)
        for images, labels in batches(Photos(0), pin_memory=True):
            model(images.to(device)).sum().backward()
            torch.optim.Adam(model.parameters()).step()
            model(images)
    """
    assert [found.code for found in observed(tmp_path, body, simulate_gpu=True).findings] == ["LDR401"]


def test_a_program_that_lacks_a_gpu_is_told_of_the_flag(tmp_path):
    remarks = []
    watched(program(tmp_path, ON_A_GPU), tell=remarks.append)
    assert any("--simulate-gpu" in remark for remark in remarks)


def test_short_passes_bring_an_endless_job_to_its_evaluation(tmp_path):
    body = """
        class Endless(IterableDataset):
            def __iter__(self):
                while True:
                    yield from Photos(0, prepare=normalized)
        model = network()
        fit(model, batches(Endless()))
        print(score(model, batches(Photos(1))))
    """
    assert [found.code for found in observed(tmp_path, body, batches=5).findings] == ["LDR301"]


@pytest.mark.long
def test_two_scripts_of_one_command_are_compared(tmp_path):
    files = {
        "parts.py": PARTS,
        "train.py": "from parts import *\ntorch.save(run(Photos(0), Photos(1)).state_dict(), 'weights')",
        "predict.py": """
            from parts import *
            model = network()
            model.load_state_dict(torch.load("weights"))
            print(score(model, batches(Photos(2, prepare=globals()["normal" + "ized"]))))
        """,
        "both.py": """
            import subprocess, sys
            for script in ("train.py", "predict.py"):
                subprocess.run([sys.executable, script], check=True)
        """,
    }
    run, findings = run_cli(write(tmp_path, files), "--", PYTHON, "both.py")
    assert [(found["code"], found["verdict"]["status"]) for found in findings] == [("LDR301", "confirmed")]
    assert {"codes": ["LDR301"], "result": "found"}.items() <= json.loads(run.stdout)["checks"][1].items()


def test_the_program_computes_what_it_would_without_dllint(tmp_path):
    body = """
        import pathlib, random
        model = run(Photos(0, prepare=flipped), Photos(1, prepare=flipped), epochs=2)
        state = [value.tolist() for value in model.state_dict().values()], torch.rand(()).item()
        pathlib.Path(__file__).with_name("result").write_text(repr(state))
    """
    warm.TORCH.run([program(tmp_path, body)]).check_returncode()
    alone = (tmp_path / "result").read_text()
    (tmp_path / "result").unlink()
    observed(tmp_path, body)
    assert (tmp_path / "result").read_text() == alone


@needs_fork
@pytest.mark.long
@pytest.mark.parametrize("simulate_gpu", [False, True])
def test_a_generator_fails_in_a_trial_as_in_a_real_start(simulate_gpu, tmp_path):
    body = """
        class Noisy(Photos):
            def __init__(self):
                super().__init__(0)
                self.noise = torch.Generator()
        if __name__ == "__main__":
            print(len(list(batches(Noisy(), num_workers=1))))
    """
    findings = lint(program(tmp_path, body), "LDR103")
    (found,) = observed(tmp_path, body, findings=findings, simulate_gpu=simulate_gpu).findings
    assert found.verdict.status == "confirmed"
    assert "PicklingError" not in found.verdict.detail


@pytest.mark.long
def test_a_hugging_face_dataset_shows_its_images_and_classes(tmp_path):
    pytest.importorskip("datasets")
    body = """
        import datasets, PIL.Image

        def pictures(seeds, names, noise):
            arrays = [np.random.default_rng(seed).integers(0, 256, (12, 12, 3), "uint8") for seed in seeds]
            rows = {"image": list(map(PIL.Image.fromarray, arrays)), "label": [seed % 2 for seed in seeds]}
            features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=names))
            def prepare(rows):
                images = [torch.tensor(np.array(image)).permute(2, 0, 1) / 255 for image in rows["image"]]
                return {"image": [own + noise * torch.rand(()) for own in images], "label": rows["label"]}
            data = datasets.Dataset.from_dict(rows, features).shuffle(0).with_transform(prepare)
            return batches(data, collate_fn=lambda rows: torch.utils.data.default_collate(rows).values())

        model = network()
        fit(model, pictures(range(64), ["cat", "dog"], 0.01))
        print(score(model, pictures(range(48, 80), ["dog", "cat"], 0)))
    """
    overlap, classes = observed(tmp_path, body).findings
    assert (overlap.code, classes.code) == ("LDR306", "LDR309")
    assert "16 of 32" in overlap.verdict.detail
