"""Data sets whose rows are dependent in known ways, and independent ones that may look dependent.

Each sampler takes a NumPy generator first, and returns ``(X, y)`` unless it says otherwise.
"""

from functools import partial

import numpy as np
from scipy.signal import lfilter
from sklearn.datasets import make_blobs, make_classification


def _sample_ar1(rng, phi, length, *shape):
    """Sample stationary AR(1) series with coefficient ``phi`` and variance 1, along axis 0."""
    innovations = rng.normal(size=(length, *shape))
    innovations[1:] *= (1 - phi**2) ** 0.5
    return lfilter([1], [1, -phi], innovations, axis=0)


def sample_iid_rows(rng, row_count=300):
    """Sample independent rows whose target is the sum of three features and unit noise."""
    X = rng.normal(size=(row_count, 3))
    return X, X.sum(axis=1) + rng.normal(size=row_count)


def sample_time_series(rng, phi, row_count=600, autocorrelated_features=True):
    """Sample rows in time order whose noise, and by default features, are AR(``phi``) series."""
    X = _sample_ar1(rng, phi if autocorrelated_features else 0.0, row_count, 3)
    return X, X.sum(axis=1) + _sample_ar1(rng, phi, row_count)


def sample_panel(rng, phi, time_count, member_count=5):
    """Sample a panel, sorted by member, whose members share AR(``phi``) shocks.

    Returns ``(X, y, time)``, with ``time_count * member_count`` rows.
    """
    time = np.tile(np.arange(time_count), member_count)
    X = _sample_ar1(rng, phi, time_count, 3)[time] + rng.normal(size=(len(time), 3))
    shocks = _sample_ar1(rng, phi, time_count)[time]
    return X, X.sum(axis=1) + shocks + rng.normal(size=len(time)), time


def sample_grouped_rows(
    rng, group_count=40, group_size=15, noise_correlation=0.5, feature_correlation=0.9
):
    """Sample consecutive groups with the given intraclass correlations of noise and features."""
    groups = np.repeat(np.arange(group_count), group_size)

    def sample_correlated(correlation, *shape):
        group_effects = rng.normal(size=(group_count, *shape))
        row_effects = rng.normal(size=(len(groups), *shape))
        return correlation**0.5 * group_effects[groups] + (1 - correlation) ** 0.5 * row_effects

    X = sample_correlated(feature_correlation, 3)
    return X, X.sum(axis=1) + sample_correlated(noise_correlation)


def sample_duplicated_rows(rng, distinct_count=200, repeat_count=4):
    """Sample ``distinct_count`` independent rows, each repeated ``repeat_count`` times, shuffled."""
    X, y = sample_iid_rows(rng, distinct_count)
    row_indices = rng.permutation(np.repeat(np.arange(distinct_count), repeat_count))
    return X[row_indices], y[row_indices]


def _sort_rows(X, y, *keys):
    """Return ``X`` and ``y`` sorted by ``keys``, of which the first is the primary key."""
    order = np.lexsort(keys[::-1])
    return X[order], y[order]


def _sample_labels(rng, score):
    """Sample a label of 0 or 1 for each row, with log odds of ``score`` minus its median."""
    return (score + rng.logistic(size=len(score)) > np.median(score)).astype(int)


def _sample_heavy_tails(rng):
    return rng.standard_cauchy((200, 3)), rng.lognormal(0, 2, 200)


def _sample_rare_class(rng):
    X, _ = sample_iid_rows(rng)
    return X, rng.permutation(np.arange(300) < 9)


def _sample_sorted_by_target(rng):
    X, y = sample_iid_rows(rng)
    return _sort_rows(X, y, y)


def _sample_sorted_by_class_and_feature(rng):
    X, score = sample_iid_rows(rng)
    y = _sample_labels(rng, score)
    return _sort_rows(X, y, y, X[:, 0])


def _sample_sorted_by_feature(rng):
    X, y = sample_iid_rows(rng)
    return _sort_rows(X, y + 3 * X[:, 0] * X[:, 1], X[:, 0])


def _sample_wave_on_grid(rng):
    """Sample a sine or square wave of random frequency and noise level, on an even grid."""
    x = np.linspace(0, 1, 300)
    noise_scale = 10 ** rng.uniform(-3, 0)
    waveform = rng.choice([np.sin, lambda phase: np.sign(np.sin(phase))])
    wave = waveform(rng.uniform(5, 100) * x)
    return np.column_stack([x, x**2, x**3]), wave + rng.normal(0, noise_scale, 300)


def _sample_fourier_features(rng):
    x = np.sort(rng.uniform(0, 60, 300))
    return np.column_stack([x, np.sin(x), np.cos(x)]), np.sin(x) + rng.normal(0, 0.3, 300)


def _sample_repeated_doses(rng):
    dose = np.tile(np.linspace(0, 1, 20), 15)
    return dose[:, None], np.sin(6 * dose) + rng.normal(0, 0.3, 300)


def _sample_sorted_by_category(rng):
    X, y = sample_iid_rows(rng)
    codes = rng.integers(4, size=len(y))
    X = np.column_stack([X, np.array(list("abcd"), dtype=object)[codes]])
    return _sort_rows(X, y + 3 * (codes % 2), codes)


def _sample_sorted_by_dropped_feature(rng):
    X, y = sample_iid_rows(rng)
    return _sort_rows(X[:, 1:], y, X[:, 0])


def _sample_discrete(rng, row_count, feature_count, level_count):
    X = rng.integers(level_count, size=(row_count, feature_count))
    return X, _sample_labels(rng, X.sum(axis=1))


def _sample_sorted_discrete(rng):
    X, y = _sample_discrete(rng, 1000, 5, 3)
    return _sort_rows(X, y, *X.T)


def _sample_noiseless_discrete(rng):
    X = rng.integers(5, size=(1000, 3))
    return X, X @ rng.normal(size=3)


def _sample_one_hot(rng):
    """Sample three one-hot encoded features with 5, 12 and 30 levels of random frequencies."""
    codes_by_level_count = {
        level_count: rng.choice(level_count, 1000, p=rng.dirichlet(np.ones(level_count)))
        for level_count in (5, 12, 30)
    }
    X = np.hstack([np.eye(count)[codes] for count, codes in codes_by_level_count.items()])
    return X, _sample_labels(rng, codes_by_level_count[5])


def _sample_joined_features(rng):
    """Sample 1,000 rows whose features come from a lookup table of 200 entries."""
    lookup_table = rng.normal(size=(200, 4))
    X = lookup_table[rng.integers(200, size=1000)]
    return X, _sample_labels(rng, X[:, 0])


def _sample_survey_ratings(rng):
    """Sample eight ratings from 1 to 5, and a label, that depend on one latent factor."""
    factor = rng.normal(size=(1000, 1))
    X = np.clip(np.round(3 + factor + rng.normal(0, 0.5, (1000, 8))), 1, 5)
    return X, _sample_labels(rng, factor[:, 0])


def _sample_zero_inflated(rng):
    X = rng.integers(5, size=(1000, 3))
    is_nonzero = rng.random(1000) < 0.1
    return X, np.where(is_nonzero, rng.exponential(size=1000), 0.0)


def _sample_unshuffled(make_dataset, rng, **options):
    """Call the scikit-learn generator ``make_dataset`` without shuffling, seeded from ``rng``."""
    return make_dataset(shuffle=False, random_state=int(rng.integers(2**31)), **options)


#: Samplers of independent rows, which the checks for duplicates and dependence should accept.
INDEPENDENT_SAMPLERS = {
    "shuffled": sample_iid_rows,
    "shuffled, 30 rows": partial(sample_iid_rows, row_count=30),
    "shuffled, heavy tails": _sample_heavy_tails,
    "shuffled, a 3% class": _sample_rare_class,
    "sorted by y": _sample_sorted_by_target,
    "sorted by class, two clusters each": partial(
        _sample_unshuffled, make_classification, n_samples=300
    ),
    "sorted by 40 classes": partial(_sample_unshuffled, make_blobs, n_samples=400, centers=40),
    "sorted by class, then a feature": _sample_sorted_by_class_and_feature,
    "sorted by a feature": _sample_sorted_by_feature,
    "a wave on a grid": _sample_wave_on_grid,
    "sorted by a feature, with Fourier terms": _sample_fourier_features,
    "20 doses, 15 times over": _sample_repeated_doses,
    "sorted by a text feature": _sample_sorted_by_category,
    "sorted by a dropped feature": _sample_sorted_by_dropped_feature,
    "3 features of 3 levels": partial(
        _sample_discrete, row_count=500, feature_count=3, level_count=3
    ),
    "16 binary features": partial(
        _sample_discrete, row_count=1000, feature_count=16, level_count=2
    ),
    "discrete, sorted by every feature": _sample_sorted_discrete,
    "discrete, without noise": _sample_noiseless_discrete,
    "one-hot, uneven levels": _sample_one_hot,
    "features looked up by postcode": _sample_joined_features,
    "correlated ratings": _sample_survey_ratings,
    "claims, mostly zero": _sample_zero_inflated,
}
