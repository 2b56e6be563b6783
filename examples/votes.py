"""From annotators' votes to prediction sets. The annotators and the model are simulated."""

import numpy as np
import pyarrow as pa

import partialcp as pcp

CLASSES = np.array(["cat", "dog", "fox", "lynx", "wolf"])
rng = np.random.default_rng(0)

# Each image leaves people more or less unsure, and 20 of them label it.
opinion = rng.dirichlet(np.full(len(CLASSES), 0.1), size=4000)
proba = np.array([rng.dirichlet(0.2 + 10 * row) for row in opinion])
images = np.array([f"{number:04}.jpg" for number in range(4000)])
answers = np.concatenate([rng.choice(CLASSES, 20, p=row) for row in opinion])

# An export has a row per annotation, in no useful order.
export = pa.table({"image": images.repeat(20), "answer": answers}).take(rng.permutation(80_000))
votes = pcp.Votes.from_long(export, id="image", label="answer", classes=CLASSES)
old, new = slice(2000), slice(2000, None)
old_votes, new_counts = votes.reindex(images[old]), votes.reindex(images[new]).to_counts()

for rule in ("max", "weighted"):
    calibration = pcp.calibrate(proba[old], old_votes, alpha=0.1, rule=rule)
    sets = calibration.predict(proba[new])
    votes_covered = (new_counts * sets.to_mask()).sum() / new_counts.sum()
    print(f"{rule}: {sets.sizes.mean():.2f} labels a set, which hold {votes_covered:.1%} of votes")
    print(f"  first sets: {sets[:3].to_lists()}")
    print(f"  {calibration.guarantee}")
