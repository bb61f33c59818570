"""The decomposition of one model, by refitting it."""

from typing import Any, Unpack

from .._fitting.job import Arm
from .._inputs.options import Options
from .._inputs.preparation import prepare_inputs
from .._models.learner import Learner
from .experiment import Experiment
from .result import Decomposition


class DecomposeExperiment(Experiment[Decomposition]):
    """The experiment behind `decompose`. It stops as soon as the guards are resolved."""

    always_precise = False

    def __init__(self, model: Any, X: Any, y: Any, options: Options) -> None:
        learner = Learner(model, pretrained=options.get("pretrained", False))
        super().__init__([Arm(learner)], prepare_inputs([learner], X, y, options))

    def build_result(self) -> Decomposition:
        return self.build_decompositions()[0]


def decompose(model: Any, X: Any, y: Any = None, **options: Unpack[Options]) -> Decomposition:
    """Refit a model on many training sets, and split its error into bias, variance and noise.

    Variance is the error that comes from the model changing with its training set. Bias is the
    error of the average model, and noise is the error that no model can avoid.

    Parameters
    ----------
    model : estimator or callable
        An object with ``fit`` and ``predict``, or a function ``train(X, y)`` or
        ``train(X, y, seed)`` that returns a predict function or a fitted object. It is copied and
        seeded for each fit, and the original is never modified.
    X, y : array-like
        The data, or a `Problem` as ``X`` alone. Each training set has 80% of the data's rows.
    loss : str, loss object, scorer, or a list of these, optional
        "squared_error" (a regressor's default), "zero_one" (a classifier's), "brier", "log_loss",
        "poisson", "gamma" or "absolute_error"; an object from `pytest_bv.losses`; or a
        scikit-learn scoring name or scorer. A score such as "roc_auc" counts as ``1 - score``.
        With a list, the result is that of the first loss, and its ``by_loss`` holds each.
    noise : float or "estimate", optional
        The noise, if it is known, in the first loss's units. Under squared error that is a
        variance, not a standard deviation. "estimate" computes an upper bound, ``noise_bound``.
        Where the noise is unknown, it counts as bias.
    truth : array-like, optional
        For each row, the true mean of ``y``, or the true probability of each class. It separates
        noise from bias.
    weights : array-like, optional
        Each row's weight in the terms. Weights for training go in ``fit_params``.
    slices : array-like, data frame or dict, optional
        For each row, a label under which ``by_slice`` reports it. A frame or a dict of such
        columns slices by each column. Rows with a missing label form one more slice.
    stability : bool, optional
        Whether to measure churn and instability where the loss alone doesn't give them, which
        takes both a classifier's ``predict`` and its ``predict_proba``. By default they are
        measured where rows times outputs times classes is at most 100,000. True also adds fits
        until they are known to ±10%.
    test : (X_test, y_test), optional
        The rows to measure on, which ``truth``, ``weights`` and ``slices`` then describe. By
        default every row of ``X`` is measured, by the fits that didn't train on it. With None as
        ``y_test``, only the variance, churn and instability are measured.
    cv : splitter or list of (train, test) row positions, optional
        Each split is treated as ``test`` is, and the terms are pooled over the splits.
    groups : array-like, optional
        A label for each row. A group is wholly in a training set or out of it.
    time : array-like, optional
        A time for each row, in any order. Many rows may share one, as in a panel. Training sets
        are made of blocks of times. Without ``test`` or ``cv``, the last fifth of the times is
        measured.
    block_size : int, optional
        The number of distinct times in a block. The default is chosen from the estimated
        autocorrelation. Without ``time``, passing it declares that the rows are in time order.
    independent : bool, default False
        True declares that the rows are independent draws. Otherwise duplicate rows are kept in one
        fold, and dependence between neighbouring rows is an error.
    resampling : {"calibrated", "bootstrap"}, default "calibrated"
        The default corrects the variance for the rows that training sets share. The bootstrap
        doesn't, and is for comparing with other tools.
    fit_params : dict, optional
        Arguments for ``fit`` or the training function. A value with one entry per row is indexed
        along with the training rows.
    pretrained : bool, default False
        True declares that the model's existing weights were not trained on the measured rows, and
        that every fit starts from them. Otherwise a model with trained weights is an error.
    fits : int, optional
        Make about this many fits, and no more, without stopping early.
    max_fits : int, default 300
        The maximum number of fits. Fitting stops sooner once the variance is known to ±10%.
    seed : int, default 0
        Determines the training sets, and each of the model's seeds that is unset.
    n_jobs : int, optional
        The number of worker processes. By default they are used if they would save time. The
        results don't depend on it.

    Returns
    -------
    Decomposition
        Print it to see the terms, their intervals and a diagnosis.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> result = decompose(Ridge(alpha=0.1), *load_diabetes(return_X_y=True))
    >>> result.variance < 0.05 * result.total
    True
    """
    __tracebackhide__ = True
    return DecomposeExperiment(model, X, y, options).run()
