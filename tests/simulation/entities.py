"""Shuffled tables with several rows for each entity, and panels that are sorted by period."""

import numpy as np
import pandas as pd


def sample_visits(
    rng,
    patient_count=60,
    visit_counts=10,
    effect_scale=1.0,
    noise_scale=0.3,
    attribute_noise=0.0,
    sample_effects=np.random.Generator.normal,
):
    """Sample shuffled visits of patients, each with an age, a weight and a random effect on ``y``.

    ``visit_counts`` is a number, or an inclusive range from which each patient's is drawn.
    ``attribute_noise`` is the measurement error of age and weight, relative to their spread.
    """
    if isinstance(visit_counts, tuple):
        visit_counts = rng.integers(*visit_counts, size=patient_count, endpoint=True)
    patients = rng.permutation(np.repeat(np.arange(patient_count), visit_counts))
    row_count = len(patients)
    ages = rng.integers(20, 80, patient_count)[patients]
    weights = rng.normal(75, 12, patient_count).round(1)[patients]
    if attribute_noise:
        ages = ages + rng.normal(0, 17 * attribute_noise, row_count)
        weights = weights + rng.normal(0, 12 * attribute_noise, row_count)
    doses = rng.normal(size=row_count)
    X = pd.DataFrame({"age": ages, "weight": weights, "patient_id": patients, "dose": doses})
    effects = effect_scale * sample_effects(rng, size=patient_count)[patients]
    return X, 0.02 * ages + 0.2 * doses + effects + rng.normal(0, noise_scale, row_count)


def sample_period_sorted_panel(rng, member_count=48, period_count=11, keep_fraction=1.0):
    """Sample a panel sorted by year, whose members differ in their features and in their noise.

    Each row is kept with probability ``keep_fraction``.
    """
    members = np.tile(np.arange(member_count), period_count)
    years = 1900 + np.repeat(np.arange(period_count), member_count)
    features = rng.normal(size=(member_count, 2))[members] + rng.normal(0, 0.3, (len(members), 2))
    noise = rng.normal(size=member_count)[members] + rng.normal(0, 0.3, len(members))
    names = np.char.add("state ", members.astype(str)).astype(object)
    X = pd.DataFrame(
        {"state": names, "year": years, "price": features[:, 0], "income": features[:, 1]}
    )
    is_kept = rng.random(len(members)) < keep_fraction
    return X[is_kept].reset_index(drop=True), (features.sum(axis=1) + noise)[is_kept]
