"""scikit-learn's implementation of each loss, as an independent reference."""

from sklearn import metrics

_METRICS = {
    "squared_error": metrics.mean_squared_error,
    "zero_one": metrics.zero_one_loss,
    "brier": metrics.brier_score_loss,
    "log_loss": metrics.log_loss,
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
}


def get_response_method(loss):
    """Return the name of the estimator method whose output the loss named ``loss`` evaluates."""
    return "predict_proba" if loss in ("brier", "log_loss") else "predict"


def create_scorer(loss):
    """Return a scikit-learn scorer for the loss named ``loss``. Its score is not negated."""
    return metrics.make_scorer(_METRICS[loss], response_method=get_response_method(loss))
