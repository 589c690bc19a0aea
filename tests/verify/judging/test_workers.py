"""Workers that do the same, where no two of their batches are alike: LDR207 and LDR208."""

import pytest

from tests.verify.judging.test_observing import needs_fork, observed, results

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
