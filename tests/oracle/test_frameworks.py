"""The cases about Lightning and Hydra, run with the real libraries: each fails just if it has an error."""

import re
from pathlib import Path

import pytest

pytest.importorskip("lightning")
pytest.importorskip("hydra")

CASES = Path(__file__).parents[1] / "rules" / "cases"
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)


def programs(page):
    head, *cases = (CASES / page).read_text().split("\n## ")
    for case in cases:
        blocks = dict(BLOCK.findall(case))
        # The first needs jsonargparse, which the tests do not install, and the second needs images.
        if "LightningCLI" not in case and "ImageFolder" not in case:
            code = f"{BLOCK.search(head)[2]}\n{blocks['python']}"
            yield pytest.param(code, blocks.get("yaml", ""), id=case.partition("\n")[0])


@pytest.mark.parametrize(("code", "config"), [*programs("lightning.md"), *programs("omegaconf.md")])
def test_it_fails_under_spawn_as_expected(run_program, tmp_path, code, config):
    (tmp_path / "main.py").write_text(code)
    (tmp_path / "config.yaml").write_text(config)
    status, output = run_program(tmp_path / "main.py", "spawn", tmp_path)
    assert (status != 0) == ("# expect:" in code), output
    assert status == 0 or re.search("pickle|local object|DataLoader worker", output), output
