"""From an export of votes to a clean table. The annotators, model and expert are simulated."""

import numpy as np
import pyarrow as pa

import partialcp as pcp

CLASSES = np.array(["cat", "dog", "fox", "lynx", "wolf"])
N_IMAGES = 20_000
rng = np.random.default_rng(0)

# A model has scored each image, and 3 of 40 workers of mixed skill have labelled it.
images = np.array([f"{number:05}.jpg" for number in range(N_IMAGES)])
truth = rng.integers(len(CLASSES), size=N_IMAGES)
logits = 2 * (rng.standard_normal((N_IMAGES, len(CLASSES))) + 2 * np.eye(len(CLASSES))[truth])
workers = (rng.integers(40, size=(N_IMAGES, 1)) + np.arange(3)) % 40
is_careful = rng.random(workers.shape) < rng.uniform(0.2, 0.9, 40)[workers]
answers = np.where(is_careful, truth[:, None], rng.integers(len(CLASSES), size=workers.shape))
export = pa.table(
    {"image": images.repeat(3), "worker": workers.ravel(), "answer": CLASSES[answers.ravel()]}
)


def ask_an_expert(rows):
    return CLASSES[truth[rows]]


votes = pcp.Votes.from_long(export, id="image", label="answer", annotator="worker")
job = pcp.Audit(logits, votes, error=0.02, ids=images, classes=CLASSES, logits=True)
while len(rows := job.next_rows(50)):
    job.record(rows, ask_an_expert(rows))
result = job.finish()
print(job, result.guarantee, sep="\n")

job.write_labels("clean.parquet")
job.calibrate(alpha=0.1).save("calibration.json")  # The same sample gives sets for new images.

# Only a simulation can check the bound.
wrong = (result.labels != CLASSES[truth]).mean()
print(f"clean.parquet has {len(result):,} labels; {wrong:.2%} of them are wrong")
