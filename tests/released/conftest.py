import pytest

pytest.register_assert_rewrite(f"{__package__}.tools")

from .tools import Project  # noqa: E402


@pytest.fixture
def small(tmp_path):
    return Project("small", tmp_path)


@pytest.fixture
def recorded(tmp_path):
    project = Project("recorded", tmp_path)
    # LDR404 needs a program that moves the model, and the record has none.
    program = "import torch\nfrom pipeline.models import Noisy\nNoisy().cuda()(torch.zeros(8, 4).cuda())\n"
    project.write("on_a_gpu.py", program)
    return project


@pytest.fixture
def runnable(tmp_path):
    return Project("runnable", tmp_path)
