"""Random samples: whenever dllint says that the default collate rejects them, it does.

DLLINT_TEST_SAMPLES sets how many datasets; `-s` shows the figures.
"""

import itertools
import os
import pathlib
import random

import pytest

torch = pytest.importorskip("torch")
pd = pytest.importorskip("pandas")
Image = pytest.importorskip("PIL.Image")

from array_claims import PRELUDE, run  # noqa: E402
from belief import believe  # noqa: E402

COUNT = int(os.environ.get("DLLINT_TEST_SAMPLES", 200))

IMPORTS = "import pandas as pd\nfrom pathlib import Path\nfrom PIL import Image\n"
DATASET = """\
class Plain:
    pass
class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 6
    def __getitem__(self, index):
        n = index + 2
        if index % 2:
            return {}
        return {}
loader = torch.utils.data.DataLoader(Samples(), batch_size=2, shuffle=True)
"""
ATOMS = [
    "1",
    "2.5",
    "True",
    "index",
    "'text'",
    "b'raw'",
    "np.float32(1)",
    "np.array(['a', 'b'])[0]",
    "hide(1)",
]
REJECTED = [
    *("None", "Path('a')", "{1, 2}", "Plain()", "Image.new('L', (2, 2))", "np.array(['a', 'b'])"),
    *("pd.Series([1.0, 2.0])", "pd.DataFrame({'a': [1, 2]}).iloc[0]", "{'a': 1}.keys()", "(k for k in [1])"),
]
TENSORS = ["torch.ones(4)", "torch.ones(8)", "torch.ones(2, 4)", "torch.ones(n)", "torch.ones(1, 4, 4)"]
TENSORS += ["torch.tensor(1.0)", "torch.arange(n)", "torch.ones(9)[:n]", "torch.ones(n, 4)"]
TENSOR_STEPS = [
    *(
        "F.pad({}, (1, 1))",
        "F.pad({}, (0, 10 - n))",
        "{}[:2]",
        "{}.sum(0)",
        "{}.flatten()",
        "{}[None]",
        "{} * 2",
    ),
    *("{}.float()", "{}.repeat(2)", "{}.squeeze()", "F.avg_pool2d({}, 2)", "{}.numpy()", "{}[0]", "{}.t()"),
    *("torch.cat([{}, torch.ones(10 - n)])", "torch.cat([{}, torch.ones(4)])"),
]
ARRAYS = ["np.ones(4)", "np.ones((2, 4))", "np.ones(n)", "np.random.rand(n, 2)", "np.arange(8)"]
ARRAY_STEPS = [
    *(
        "np.pad({}, (0, 10 - n))",
        "{}.astype('float32')",
        "{}.T",
        "{}.mean(axis=0)",
        "{}.reshape(-1)",
        "{}[:2]",
    ),
    *("torch.from_numpy({})", "np.stack([{0}, {0}])"),
]


def leaf(rng):
    if rng.random() < 0.35:
        return rng.choice(REJECTED if rng.random() < 0.15 else ATOMS)
    sources, steps = rng.choice([(TENSORS, TENSOR_STEPS)] * 2 + [(ARRAYS, ARRAY_STEPS)])
    text = rng.choice(sources)
    for _ in range(rng.randrange(3)):
        text = rng.choice(steps).format(f"({text})")
    return text


def samples(rng, depth=0):
    """Two expressions, which mostly agree."""
    if depth == 2 or rng.random() < 0.3 + 0.4 * depth:
        first = leaf(rng)
        return first, leaf(rng) if rng.random() < 0.25 else first
    pairs = [samples(rng, depth + 1) for _ in range(rng.randint(1, 3))]
    one, other = (list(side) for side in zip(*pairs, strict=True))
    if rng.random() < 0.06:
        other.append("0")
    forms = [rng.choice(["({},)", "[{}]", "{{{}}}"])] * 2
    if rng.random() < 0.06:
        forms[1] = "[{}]"
    return tuple(
        form.format(", ".join(f"'k{at}': {part}" if "{{" in form else part for at, part in enumerate(parts)))
        for form, parts in zip(forms, (one, other), strict=True)
    )


def is_rejected(drawn):
    """In any batch of two, in either order."""
    try:
        for batch in itertools.permutations(drawn, 2):
            torch.utils.data.default_collate(list(batch))
    except (TypeError, RuntimeError, KeyError, ValueError, IndexError, AttributeError):
        return True
    return False


@pytest.mark.filterwarnings("ignore")
def test_predictions_come_true():
    wrong, missed, failures, count = [], [], 0, 0
    for seed in itertools.count():
        pair = samples(random.Random(seed))
        program = DATASET.format(*pair)
        try:
            drawn = run(
                program + "print(*(Samples()[i] for i in range(6)))", pd=pd, Path=pathlib.Path, Image=Image
            )
        except (RuntimeError, IndexError, TypeError, ValueError, AttributeError):
            continue
        fails = is_rejected(drawn)
        is_predicted = any(
            code in ("LDR203", "LDR204") for code, _ in believe(PRELUDE + IMPORTS + program).diagnostics
        )
        failures += fails
        if fails != is_predicted:
            (missed if fails else wrong).append(f"seed {seed}: {pair[0]} | {pair[1]}")
        if (count := count + 1) == COUNT:
            break
    print(
        *missed[:20], f"{COUNT} datasets, {failures} fail, {len(missed)} missed, {len(wrong)} wrong", sep="\n"
    )
    assert not wrong, "\n".join(wrong[:10])
    assert len(missed) <= failures * 0.2
