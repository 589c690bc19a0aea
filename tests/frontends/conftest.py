import pytest

from .project import DATASET, TRAIN, Project


@pytest.fixture
def empty(tmp_path):
    project = Project(tmp_path.resolve() / "my project")
    project.settings("")
    return project


@pytest.fixture
def project(empty):
    """One finding: a handle in dataset.py that reaches a loader in train.py."""
    empty.write({"dataset.py": DATASET, "train.py": TRAIN})
    return empty
