"""What dllint believes of each layer and loss, against torch. Without a GPU, its tensors are fake."""

import inspect

import pytest
from belief import believe

from dllint.domains.models import HAS_WEIGHTS, MODE_DEPENDENCE
from dllint.flow.core.values import Symbol
from dllint.libraries.torch.layers import LAYERS
from dllint.libraries.torch.losses import LOSSES, OTHERS

torch = pytest.importorskip("torch")

from array_claims import with_a_gpu  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

HEADER = "import torch\nfrom torch import nn\n"
ROWS, IMAGES = [(4, 4)], [(2, 4, 4, 4)]
SEQUENCE = (3, 2, 4)


def sized(stem, *spellings):
    return [(f"{stem}{n}d({given})", [(2, 4, *[4] * n)]) for n in (1, 2, 3) for given in spellings]


# Each call, with the shapes of its inputs.
EXAMPLES = [
    *((call, ROWS) for call in ("Linear(4, 2)", "LazyLinear(2)", "PReLU()", "Unflatten(1, (2, 2))")),
    *((f"{name}(4{more})", ROWS) for name in ("LayerNorm", "RMSNorm") for more in ("", ", 1e-5, False")),
    *((f"GroupNorm(2, 4{more})", ROWS) for more in ("", ", affine=False")),
    *((f"{name}({p})", ROWS) for name in ("Dropout", "AlphaDropout") for p in ("", "0", "p=0.3")),
    *((f"{name}Cell(4, 4)", ROWS) for name in ("RNN", "GRU", "LSTM")),
    *(
        (f"{name}(4, 4{more})", [SEQUENCE])
        for name in ("RNN", "GRU", "LSTM")
        for more in ("", ", dropout=0.5", ", 2", ", 2, dropout=0.5")
    ),
    ("RNN(4, 4, 2, 'tanh', True, False, 0.5)", [SEQUENCE]),
    ("GRU(4, 4, 2, True, False, 0.5)", [SEQUENCE]),
    ("Bilinear(4, 4, 2)", ROWS * 2),
    ("Embedding(4, 2)", ROWS),
    *((f"MultiheadAttention(4, 2{more})", [SEQUENCE] * 3) for more in ("", ", 0.5")),
    *((f"TransformerEncoderLayer(4, 2, 8{more})", [SEQUENCE, (3, 3)]) for more in ("", ", 0.0")),
    ("TransformerDecoderLayer(4, 2, 8)", [SEQUENCE] * 2),
    *((f"TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, {p}), 1)", [SEQUENCE]) for p in (0, 0.5)),
    ("TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 8), 1)", [SEQUENCE] * 2),
    *((f"Transformer(4, 2, 1, 1, 8{more})", [SEQUENCE] * 2) for more in ("", ", 0.0")),
    *(example for stem in ("Conv", "ConvTranspose") for example in sized(stem, "4, 2, 1")),
    *sized("BatchNorm", "4", "4, affine=False", "4, track_running_stats=False", "4, 1e-5, 0.1, False, False"),
    *sized("LazyBatchNorm", "", "1e-5, 0.1, True, False"),
    *sized("InstanceNorm", "4", "4, affine=True", "4, track_running_stats=True"),
    *sized("Dropout", "", "0.0"),
    *(
        example
        for stem in ("MaxPool", "AvgPool", "AdaptiveAvgPool", "AdaptiveMaxPool")
        for example in sized(stem, "2")
    ),
    *(example for stem in ("ReflectionPad", "ReplicationPad", "ZeroPad") for example in sized(stem, "1")),
    *(
        (call, IMAGES)
        for call in ("LazyConv2d(2, 1)", "SyncBatchNorm(4)", "FeatureAlphaDropout()", "Softmax2d()")
    ),
    *((f"{name}(2)", IMAGES) for name in ("PixelShuffle", "PixelUnshuffle", "LocalResponseNorm")),
    *((f"{name}(2)", IMAGES) for name in ("Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d")),
    *(
        (f"{name}()", ROWS)
        for name in ("ReLU", "ReLU6", "LeakyReLU", "ELU", "CELU", "SELU", "GELU", "GLU", "SiLU")
    ),
    *(
        (f"{name}()", ROWS)
        for name in ("Mish", "Tanh", "Sigmoid", "LogSigmoid", "Softplus", "Softsign", "Softmax")
    ),
    *(
        (f"{name}()", ROWS)
        for name in ("LogSoftmax", "Hardswish", "Hardsigmoid", "Hardtanh", "Flatten", "Identity")
    ),
]
COVERED = {name for names in LAYERS for name in names.split()}
each_example = pytest.mark.parametrize(("call", "shapes"), EXAMPLES, ids=[call for call, _ in EXAMPLES])


def inputs(call, shapes, devices, dtype="float32"):
    dtype = "int64" if call.startswith("Embedding") else dtype
    return ", ".join(
        f"torch.rand({shape}, device='{device}').to(torch.{dtype})"
        for shape, device in zip(shapes, devices, strict=False)
    )


def raises(source):
    with with_a_gpu() if "cuda" in source else torch.no_grad():
        try:
            exec(source, {})
        except RuntimeError:
            return True
    return False


def codes(source):
    return {code for code, _ in believe(source).diagnostics}


def test_every_layer_has_an_example():
    assert {call.partition("(")[0] for call, _ in EXAMPLES} == COVERED


@each_example
def test_weights_and_dependence_on_the_mode(call, shapes):
    (believed,) = believe(f"{HEADER}print(nn.{call})").printed
    torch.manual_seed(0)
    names = {"torch": torch, "nn": torch.nn}
    layer, given = eval(f"nn.{call}", names), eval(f"[{inputs(call, shapes, ['cpu'] * 3)}]", names)
    trained, evaluated = (layer.train(mode)(*given) for mode in (True, False))
    first = [result[0] if isinstance(result, tuple) else result for result in (trained, evaluated)]
    assert believed.memo[HAS_WEIGHTS] == bool(layer.state_dict())
    assert bool(believed.memo[MODE_DEPENDENCE]) == (not torch.allclose(*first, atol=1e-5))


@each_example
def test_a_type_that_is_said_to_be_rejected_is(call, shapes):
    for dtype in ("float32", "float64", "int64", "uint8"):
        source = f"{HEADER}nn.{call}({inputs(call, shapes, ['cpu'] * 3, dtype)})"
        if "LDR407" in codes(source):
            assert raises(source), source


def test_inputs_that_are_said_to_be_on_the_wrong_device_are():
    said = 0
    for call, shapes in (
        example for example in EXAMPLES if example[0].startswith(("Linear", "Bilinear", "Multihead"))
    ):
        for left in range(len(shapes) + 1):
            devices = ["cpu" if position == left else "cuda" for position in range(len(shapes))]
            made = f"{HEADER}with torch.device('cuda'):\n    layer = nn.{call}\n"
            source = f"{made}layer({inputs(call, shapes, devices)})"
            is_said = "LDR401" in codes(source)
            assert is_said == (left < len(shapes)), source
            assert not is_said or raises(source), source
            said += is_said
    assert said > 5


def test_every_other_public_layer_is_unknown():
    public = {
        name
        for name, cls in vars(torch.nn).items()
        if inspect.isclass(cls) and issubclass(cls, torch.nn.Module)
    }
    containers = {"Module", "Sequential", "ModuleList", "ModuleDict", "DataParallel"}
    assert public >= COVERED | set(LOSSES)
    for name in sorted(public - COVERED - set(LOSSES) - containers):
        (believed,) = believe(f"{HEADER}print(nn.{name}())").printed
        assert isinstance(believed, Symbol) and HAS_WEIGHTS not in believed.memo, name


@pytest.mark.parametrize(("cls", "function"), LOSSES.items())
def test_a_loss_needs_its_operands_on_one_device(cls, function):
    shape, cast = ("(4,)", ".long()") if cls in ("CrossEntropyLoss", "NLLLoss") else ("(4, 4)", "")
    takes_weights = next(iter(inspect.signature(getattr(torch.nn, cls)).parameters)) == "weight"
    for target, weight in (("cuda", "cuda"), ("cpu", "cuda"), ("cuda", "cpu"))[: 2 + takes_weights]:
        operands = f"torch.rand(4, 4, device='cuda'), torch.rand({shape}, device='{target}'){cast}"
        weights = f"weight=torch.rand(4, device='{weight}')" * takes_weights
        for call in (f"nn.{cls}({weights})({operands})", f"nn.functional.{function}({operands}, {weights})"):
            is_mixed = "cpu" in (target, weight)
            assert ("LDR402" in codes(HEADER + call)) == is_mixed, call
            assert not is_mixed or raises(HEADER + call), call


@pytest.mark.parametrize("name", OTHERS)
def test_another_library_s_loss_moves_nothing(name):
    package, _, cls = name.partition(".*.")
    pytest.importorskip(package)
    shape, cast = ("(4,)", ".long()") if cls.startswith("Label") else ("(4, 4)", "")
    operands = f"torch.rand(4, 4, device='cuda'), torch.rand({shape}){cast}"
    if package.startswith("monai"):
        operands = "torch.rand(2, 2, 4, device='cuda'), torch.rand(2, 2, 4)"
    source = f"{HEADER}from {package} import {cls}\n{cls}()({operands})"
    assert "LDR402" in codes(source) and raises(source)
