"""What dllint believes of the networks of timm and torchvision, against their real layers.

Set DLLINT_TEST_NETWORKS for a larger sample.
"""

import os
import random

import pytest
from belief import believe

from dllint.domains.models import MODE_DEPENDENCE
from dllint.libraries.vision.timm import has_batch_norm

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")

pytestmark = pytest.mark.filterwarnings("ignore")

COUNT = int(os.environ.get("DLLINT_TEST_NETWORKS", 20))
CLAIMED = [name for name in timm.list_models() if has_batch_norm(name)]
LAYERS = {"batch norm": torch.nn.modules.batchnorm._BatchNorm, "dropout": torch.nn.Dropout}


def has_live(network, kind):
    return any(isinstance(part, LAYERS[kind]) and getattr(part, "p", 1) for part in network.modules())


def claim_about(call):
    (network,) = believe(f"import timm\nimport torchvision\nprint({call})\n").printed
    return network.memo.get(MODE_DEPENDENCE)


@pytest.mark.parametrize("name", random.Random(0).sample(CLAIMED, min(COUNT, len(CLAIMED))))
def test_a_network_of_timm_has_the_batch_norm_that_is_claimed(name):
    assert claim_about(f"timm.create_model({name!r})") == "batch norm"
    with torch.device("meta"):
        assert has_live(timm.create_model(name), "batch norm")


@pytest.mark.parametrize(
    "name",
    ["efficientnet_b0_g8_gn", "regnety_040_sgn", "resnetv2_50d_frn", "resnetv2_50x1_bit.goog_in21k"],
)
def test_nothing_is_claimed_of_one_with_another_norm(name):
    assert claim_about(f"timm.create_model({name!r})") is None
    with torch.device("meta"):
        assert not has_live(timm.create_model(name), "batch norm")


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ("resnext50_32x4d()", "batch norm"),
        ("regnet_x_400mf()", "batch norm"),
        ("shufflenet_v2_x0_5()", "batch norm"),
        ("mobilenet_v3_small(dropout=0.0)", "batch norm"),
        ("mnasnet0_5()", "dropout"),
        ("squeezenet1_1()", "dropout"),
        ("squeezenet1_1(dropout=0.0)", None),
        ("detection.backbone_utils.resnet_fpn_backbone(backbone_name='resnet18', weights=None)", None),
    ],
)
def test_a_network_of_torchvision(call, kind):
    assert claim_about(f"torchvision.models.{call}") == kind
    network = eval(f"torchvision.models.{call}")
    assert has_live(network, kind) if kind else not any(has_live(network, one) for one in LAYERS)
