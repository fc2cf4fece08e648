"""Measures of results against labels. docs/guides/evaluation.md defines the label format and each measure."""

from figpoint.evaluation.labels import LabelError
from figpoint.evaluation.measures import Evaluation, evaluate_files

__all__ = ["Evaluation", "LabelError", "evaluate_files"]
