"""Which calls need a tensor on the CPU. Without a GPU, a meta tensor refuses NumPy by the same check."""

import pytest
from belief import believe

from dllint.libraries.data.converting import METRICS, NUMPY, NUMPY_OF_LISTS

HEAD = """
import numpy, torch, sklearn.metrics, sklearn.linear_model, sklearn.decomposition
x = torch.ones(4, 1).to(DEVICE)
"""
FURTHER = {"expand_dims": ", 0", "percentile": ", 50"}
JOINING = ("concatenate", "stack", "vstack", "hstack")


def call_of(name, count):
    last = name.rpartition(".")[2]
    given = "[x, x]" if last in JOINING else ", ".join(["x"] * count)
    return f"{name}({given}{FURTHER.get(last, '')})"


REFUSED = [
    *(call_of(name, count) for name, count in NUMPY.items()),
    *(f"{name}([x, x])" for name in NUMPY_OF_LISTS),
    *(f"sklearn.metrics.{name}(x, x)" for name in METRICS),
    "x.numpy()",
    "x.detach().numpy(force=False)",
    "sklearn.linear_model.LinearRegression().fit(x, x)",
    "sklearn.decomposition.PCA().fit_transform(X=x)",
]
ACCEPTED = [
    "numpy.shape(x)",
    "numpy.ndim(x)",
    "numpy.squeeze(x)",
    "numpy.array(x.shape)",
    "numpy.mean([len(x)])",
]


def is_reported(call):
    return "LDR409" in dict(believe(HEAD.replace("DEVICE", "'cuda'") + call).diagnostics)


def run(call):
    pytest.importorskip("sklearn")
    exec(HEAD + call, {"DEVICE": "cuda" if pytest.importorskip("torch").cuda.is_available() else "meta"})


@pytest.mark.parametrize("call", REFUSED)
def test_what_is_reported_raises(call):
    assert is_reported(call)
    with pytest.raises(TypeError, match=r"can't convert (meta|cuda:0) device type tensor to numpy"):
        run(call)


@pytest.mark.parametrize("call", ACCEPTED)
def test_what_leaves_the_tensor_alone_is_not_reported(call):
    assert not is_reported(call)
    run(call)
