"""Workers that do the same, where no two of their batches are alike: LDR207 and LDR208."""

import pytest

from tests.verify.judging.test_observing import needs_fork, observed, program, results
from tests.verify.tools import in_slices, lint

pytestmark = needs_fork

STREAM = """
import itertools
rows = torch.randn(1024, 8)
def shuffled(numbers):
    return [numbers[at] for at in torch.randperm(len(numbers))]
class Stream(IterableDataset):
    def __iter__(self):
        worker = get_worker_info().id
        return (rows[at] for at in {numbers})
model = nn.Linear(8, 1)
loader = DataLoader(Stream(), 32, num_workers={workers}, multiprocessing_context="fork")
for batch in itertools.islice(loader, {batches}):
    model(batch).sum().backward()
"""
# For each: the rows that a worker gives, the number of workers, the batches that are taken, and the result.
STREAMS = {
    "shuffled": ("shuffled(range(1024))", 4, None, "found"),
    "shuffled, cut at its length": ("shuffled(range(1024))", 2, 32, "found"),
    "shuffled by four, cut at its length": ("shuffled(range(1024))", 4, 32, "found"),
    "shuffled, with one frequent row": ("shuffled([*range(900), *[0] * 124])", 2, 32, "found"),
    "in step, with few rows": ("[at % 10 for at in range(1024)]", 2, 8, "found"),
    "shuffled, barely begun": ("shuffled(range(1024))", 2, 2, "not made"),
    "sharded": ("shuffled(range(worker, 1024, 2))", 2, None, "passed"),
    "sharded, cut at its length": ("shuffled(range(worker, 1000, 2))", 2, 32, "passed"),
    "sharded, with some rows in both": (
        "shuffled(range(256 * worker, 256 * worker + 512))",
        2,
        None,
        "not made",
    ),
    "sharded, with rows that repeat": ("shuffled([*range(512)] * 2)[:512]", 2, None, "passed"),
    "sharded, with few rows": ("shuffled([at % 10 for at in range(512)])", 2, None, "not made"),
    "drawn with replacement": ("torch.randint(1024, (4096,))", 2, 32, "not made"),
    "files drawn with replacement": (
        "[128 * file + at for file in [(0, 1, 2, 3, 7), (2, 4, 0, 5, 5)][worker] for at in range(128)]",
        2,
        32,
        "not made",
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_is_judged_by_what_its_workers_share(name, tmp_path):
    numbers, workers, batches, result = STREAMS[name]
    verified = observed(tmp_path, STREAM.format(numbers=numbers, workers=workers, batches=batches))
    assert results(verified)["LDR207"] == result


def test_a_sound_stream_does_not_vouch_for_another(tmp_path):
    body = STREAM.format(numbers="shuffled(range(1024))", workers=2, batches=2)
    body += STREAM.format(numbers="range(worker, 1024, 2)", workers=2, batches=None)
    assert results(observed(tmp_path, body))["LDR207"] == "not made"


DRAWS = """
import random
class Rows(Dataset):
    def __init__(self):
        self.rng, self.is_seeded = {generator}, False
    def __len__(self):
        return 64
    def __getitem__(self, index):
        {seeding}
        for _ in range(1 + index):
            noise = {draw}
        return torch.ones(8) * noise
if __name__ == "__main__":
    model = nn.Linear(8, 1)
    loader = DataLoader(Rows(), 8, shuffle={shuffle}, num_workers={workers}, multiprocessing_context="fork")
    for epoch in range(2):
        for batch in loader:
            model(batch).sum().backward()
"""
NUMPY = "np.random.default_rng(0)"
ONCE = "if not self.is_seeded: self.is_seeded = True; self.rng.seed(get_worker_info().seed)"
# For each: how it differs from a `random.Random` in two workers, and the result.
GENERATORS = {
    "random": ({}, "found"),
    "one worker in two epochs": ({"workers": 1}, "found"),
    "numpy": ({"generator": NUMPY, "draw": "self.rng.integers(9) + self.rng.normal()"}, "found"),
    "numpy's old kind": (
        {"generator": "np.random.RandomState(0)", "draw": "self.rng.randn(500)[0]"},
        "found",
    ),
    "torch": ({"generator": "torch.Generator()", "draw": "torch.randn(8, generator=self.rng)"}, "found"),
    "too many to follow, in step": (
        {"generator": NUMPY, "draw": "1 if _ else self.rng.random(200_000)[0]"},
        "found",
    ),
    "too many to follow": ({"generator": NUMPY, "draw": "self.rng.random(40_000)[0]"}, "not made"),
    "seeded for each sample": ({"seeding": "self.rng.seed(index)"}, "not made"),
    "seeded for each sample, in one order": (
        {"seeding": "self.rng.seed(index)", "shuffle": False, "workers": 1},
        "not made",
    ),
    "seeded at a worker's first sample": ({"seeding": ONCE}, "not made"),
    "replaced for each sample": ({"seeding": "self.rng = random.Random(index)"}, "passed"),
    "the global one": ({"draw": "random.random() + np.random.rand() + torch.rand(())"}, "passed"),
}


def drawing(**changes):
    usual = {"generator": "random.Random(0)", "seeding": "pass", "draw": "self.rng.random()"}
    return DRAWS.format(**usual | {"shuffle": True, "workers": 2} | changes)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_is_followed_however_many_numbers_a_sample_draws(name, tmp_path):
    changes, result = GENERATORS[name]
    assert results(observed(tmp_path, drawing(**changes)))["LDR208"] == result


@pytest.mark.parametrize(
    ("seeding", "status"), [("pass", "confirmed"), ("self.rng.seed(index)", "inconclusive")]
)
def test_a_slice_tells_drawing_from_seeding(seeding, status, tmp_path):
    findings = lint(program(tmp_path, drawing()), "LDR208")[:1]
    program(tmp_path, drawing(seeding=seeding))
    (found,) = in_slices(findings)
    assert found.verdict.status == status, found.verdict.detail


def test_following_a_generator_leaves_its_numbers_alone(tmp_path):
    body = drawing(generator="torch.Generator()", draw="torch.rand((), generator=self.rng)", shuffle=False)
    body += """
    twin = torch.Generator()
    expected = [torch.rand(1 + index, generator=twin)[-1] for index in (*range(8), *range(16, 24))]
    assert torch.cat(list(loader)[:3:2])[:, 0].tolist() == expected
    """
    assert results(observed(tmp_path, body, simulate_gpu=True))["LDR208"] == "found"
