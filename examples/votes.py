"""From annotators' votes to prediction sets. The annotators and the model are simulated."""

import numpy as np

import partialcp as pcp

CLASSES = ["cat", "dog", "fox", "lynx", "wolf"]
rng = np.random.default_rng(0)

# Each image leaves people more or less unsure, and 20 of them vote on it.
opinion = rng.dirichlet(np.full(len(CLASSES), 0.1), size=4000)
votes = rng.multinomial(20, opinion)
proba = np.array([rng.dirichlet(0.2 + 10 * row) for row in opinion])
old, new = slice(2000), slice(2000, None)

for rule, options in {"max": {}, "weighted": {"weights": votes[old]}}.items():
    calibration = pcp.calibrate(
        proba[old], votes[old] > 0, alpha=0.1, rule=rule, classes=CLASSES, **options
    )
    sets = calibration.predict(proba[new])
    votes_covered = (votes[new] * sets.to_mask()).sum() / votes[new].sum()
    print(f"{rule}: {sets.sizes.mean():.2f} labels a set, which hold {votes_covered:.1%} of votes")
    print(f"  first sets: {sets[:3].to_lists()}")
    print(f"  {calibration.guarantee}")
