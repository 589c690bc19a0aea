"""Findings as text. Each output format is a module with a `render(report)` function."""

from __future__ import annotations

from importlib import import_module

from dllint.report.model import Report

__all__ = ["HUMAN_FORMATS", "Report", "render"]

HUMAN_FORMATS = ("full", "concise")


def render(output_format: str, report: Report) -> str:
    text: str = import_module(f"{__name__}.{output_format}").render(report)
    return text
