"""The layers of `torch.nn`: which have weights, and which behave differently in training."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from dllint.domains.arrays import Array, new_array
from dllint.domains.models import HAS_WEIGHTS, MODE_DEPENDENCE, model_calls
from dllint.flow import callables
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Object, Value, constant, usual
from dllint.index.vocabulary import Topic
from dllint.libraries.torch.nn import TAKES_FLOATS, Network, check_type
from dllint.syntax.tree import Node

# Whether something is so of a layer that gets these arguments. False too where that is not known.
Test = Callable[[Arguments], bool]
_EVERY_INPUT = 9


def _always(arguments: Arguments) -> bool:
    return True


def _never(arguments: Arguments) -> bool:
    return False


def _is_set(
    position: int | None, name: str, default: object, test: Callable[[object], object] = bool
) -> Test:
    def holds(arguments: Arguments) -> bool:
        given = arguments.get(position, name)
        if given is None:
            return not (arguments.extra or arguments.has_spread) and bool(test(default))
        return (written := usual(given)) is not None and bool(test(written.value))

    return holds


def _either(first: Test, second: Test) -> Test:
    return lambda arguments: first(arguments) or second(arguments)


def _both(first: Test, second: Test) -> Test:
    return lambda arguments: first(arguments) and second(arguments)


@dataclass(eq=False)
class Layer(Network):
    # When the layer has parameters or buffers.
    has_weights: Test = _always
    # How many leading arguments must be on its device.
    inputs: int = 1
    takes_floats: bool = False
    # When it behaves differently in training, and what that is called.
    depends_on_mode: Test = _never
    dependence: str = "dropout"
    # Its result has the input's type and sign.
    keeps_values: bool = False

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        super().construct(m, target, arguments)
        target.memo[HAS_WEIGHTS] = self.has_weights(arguments)
        target.memo[TAKES_FLOATS] = (
            self.takes_floats and "dtype" not in arguments.keywords and not arguments.extra
        )
        inner = arguments.get(0, "encoder_layer", "decoder_layer")
        inherited = inner.memo.get(MODE_DEPENDENCE) if isinstance(inner, Object) else None
        dependence = self.dependence if self.depends_on_mode(arguments) else inherited
        target.memo[MODE_DEPENDENCE] = None if dependence and _ignores_its_mode(m, target) else dependence

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        if target.cls is not None:
            return model_calls.call(m, target, arguments)
        given = arguments.get(0, "input")
        if not target.memo[HAS_WEIGHTS]:
            return given and m.each(given, lambda value: self._passed_through(m, value, arguments.node))
        check_type(m, target, given, arguments.node_of(0))
        # With this hint, attention may not look at its mask.
        checked = 1 if "is_causal" in arguments.keywords else self.inputs
        output = model_calls.call(m, target, arguments, checked=checked)
        if isinstance(output, Array):
            is_plain = not target.type_name.endswith(("RNN", "GRU", "LSTM", "LSTMCell", "Attention"))
            unbounded = target.origin if self.takes_floats else None
            output.traits = replace(
                output.traits, is_plain=is_plain, may_be_scalar=False, unbounded_from=unbounded
            )
        return output

    def _passed_through(self, m: Machine, value: Value, node: Node) -> Value:
        if not isinstance(value, Array):
            return m.unknown(node)
        traits = replace(value.traits, shape=None, image_format=None, is_whole_batch=False)
        traits = traits if self.keeps_values else replace(traits, unbounded_from=None, dtype=None)
        return new_array(m, node, traits, value.placement)


def _ignores_its_mode(m: Machine, layer: Object) -> bool:
    """Whether a subclass has a `forward` of its own that neither reads the mode nor calls its base's."""
    forward = callables.method_of(m, layer, "forward")
    return forward is not None and callables.members_of(m, forward).isdisjoint(("training", "forward"))


def _sizes(*stems: str) -> str:
    return " ".join(f"{stem}{size}d" for stem in stems for size in (1, 2, 3))


def _batch_norm(shift: int) -> Layer:
    def averages(arguments: Arguments) -> bool:
        """Whether the layer averages over batches. At a momentum of 1, evaluation mode is no better."""
        return bool(constant(arguments.get(2 - shift, "momentum")) != 1)

    tracks = _is_set(4 - shift, "track_running_stats", True)
    return Layer(
        _either(_is_set(3 - shift, "affine", True), tracks), 1, False, _both(tracks, averages), "batch norm"
    )


def _recurrent(shift: int) -> Layer:
    is_deep = _is_set(2, "num_layers", 1, lambda count: count != 1)
    return Layer(inputs=2, depends_on_mode=_both(is_deep, _is_set(5 + shift, "dropout", 0)))


_TRACKS = _is_set(4, "track_running_stats", False)
_WEIGHTLESS = f"""ReLU ReLU6 LeakyReLU ELU CELU SELU GELU GLU SiLU Mish Tanh Sigmoid LogSigmoid
Softplus Softsign Softmax Softmax2d LogSoftmax Hardswish Hardsigmoid Hardtanh Upsample
UpsamplingBilinear2d UpsamplingNearest2d PixelShuffle PixelUnshuffle LocalResponseNorm
{_sizes("MaxPool", "AvgPool", "AdaptiveAvgPool", "AdaptiveMaxPool")}
{_sizes("ReflectionPad", "ReplicationPad", "ZeroPad")}"""
LAYERS = {
    f"Linear {_sizes('Conv', 'ConvTranspose')}": Layer(takes_floats=True),
    "Embedding PReLU LazyLinear LazyConv2d TransformerEncoder": Layer(),
    "RNNCell GRUCell LSTMCell Bilinear TransformerDecoder": Layer(inputs=2),
    "LayerNorm RMSNorm": Layer(_is_set(2, "elementwise_affine", True)),
    "GroupNorm": Layer(_is_set(3, "affine", True)),
    _sizes("InstanceNorm"): Layer(
        _either(_is_set(3, "affine", False), _TRACKS), 1, False, _TRACKS, "instance norm"
    ),
    f"SyncBatchNorm {_sizes('BatchNorm')}": _batch_norm(0),
    _sizes("LazyBatchNorm"): _batch_norm(1),
    "RNN": _recurrent(1),
    "GRU LSTM": _recurrent(0),
    "MultiheadAttention": Layer(inputs=_EVERY_INPUT, depends_on_mode=_is_set(2, "dropout", 0)),
    "TransformerEncoderLayer TransformerDecoderLayer": Layer(
        inputs=_EVERY_INPUT, depends_on_mode=_is_set(3, "dropout", 0.1)
    ),
    # A stack finds out for itself that a mask is causal, and then leaves it alone.
    "Transformer": Layer(inputs=2, depends_on_mode=_is_set(5, "dropout", 0.1)),
    f"Dropout {_sizes('Dropout')}": Layer(_never, depends_on_mode=_is_set(0, "p", 0.5), keeps_values=True),
    "AlphaDropout FeatureAlphaDropout": Layer(_never, depends_on_mode=_is_set(0, "p", 0.5)),
    "Flatten Unflatten Identity": Layer(_never, keeps_values=True),
    _WEIGHTLESS: Layer(_never),
}


def register(knowledge: Knowledge) -> None:
    for names, layer in LAYERS.items():
        knowledge.kind(layer, *each("torch.nn.*.", names))
    # A project's own kind of batch norm derives from this.
    knowledge.kind(_batch_norm(0), "torch.nn.*._BatchNorm")
    knowledge.about(Topic.DROPOUT, *each("torch.nn.functional.", f"dropout {_sizes('dropout')}"))
