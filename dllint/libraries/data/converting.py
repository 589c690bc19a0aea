"""The functions of NumPy and scikit-learn that make arrays of their arguments.

A function that first tries the argument's own method, such as `np.reshape`, leaves a tensor where it is.
"""

from __future__ import annotations

from functools import partial

from dllint.domains.arrays import host_reads
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Items, Symbol
from dllint.libraries.hooks import before_call

# Each function, with how many of its first arguments it converts.
NUMPY = {
    **dict.fromkeys(
        each("numpy.", "array asarray ascontiguousarray copy argmax argmin argsort sort unique"), 1
    ),
    **dict.fromkeys(
        each("numpy.", "concatenate stack vstack hstack expand_dims median average percentile"), 1
    ),
    **dict.fromkeys(each("numpy.", "abs exp log sqrt isnan where bincount count_nonzero float32 uint8"), 1),
    **dict.fromkeys(each("numpy.", "append dot corrcoef maximum minimum"), 2),
}
# These convert only a list. Given a tensor, they call its method.
NUMPY_OF_LISTS = each("numpy.", "mean sum std var max min")
METRICS = each(
    "",
    """accuracy_score balanced_accuracy_score f1_score precision_score recall_score roc_auc_score roc_curve
    average_precision_score precision_recall_curve precision_recall_fscore_support confusion_matrix
    classification_report cohen_kappa_score matthews_corrcoef jaccard_score log_loss r2_score
    mean_squared_error mean_absolute_error adjusted_rand_score silhouette_score
    normalized_mutual_info_score""",
)
_ESTIMATING = ("fit", "fit_transform", "fit_predict", "transform", "predict", "predict_proba", "score")
_KEYWORDS = ("y_true", "y_pred", "y_score", "X", "y")


def _note(m: Machine, name: str, arguments: Arguments, count: int) -> None:
    given = [
        (value, arguments.node_of(position)) for position, value in enumerate(arguments.positional[:count])
    ]
    given += [
        (arguments.keywords[key], arguments.node_of(None, key))
        for key in _KEYWORDS
        if key in arguments.keywords
    ]
    for value, node in given:
        if name not in NUMPY_OF_LISTS or isinstance(m.narrow(value), Items):
            host_reads.note_argument(m, value, node, arguments.node, f"`{name.rpartition('.')[2]}`")


def note_estimator(m: Machine, target: Symbol, name: str, arguments: Arguments) -> None:
    if name in _ESTIMATING and target.type_name.startswith("sklearn."):
        _note(m, name, arguments, 2)


def register(knowledge: Knowledge) -> None:
    metrics = dict.fromkeys((f"sklearn.metrics.*.{name}" for name in METRICS), 2)
    for name, count in (NUMPY | dict.fromkeys(NUMPY_OF_LISTS, 1) | metrics).items():
        before_call(knowledge, name, partial(_note, count=count))
