"""A `deep` run's accuracy, and a linear SVM's on the mean of the same tokens.

    python -m benchmarks.deep RUN

The run must have one split, in which every item has descriptors.
"""

import sys

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import distrep


def main(store):
    run = distrep.open_run(store)
    tokens = run.descriptors()
    chunks = ((1,) * len(tokens.ids), tokens.values.chunks[1])
    means = tokens.values.map_blocks(lambda item: item.mean(0, keepdims=True) - 128, chunks=chunks)
    means, labels = normalize(means.compute(scheduler="sync")), np.array(tokens.labels)
    tested = np.isin(tokens.ids, [each.id for each in run.predictions])
    svm = GridSearchCV(LinearSVC(), {"C": [0.1, 1, 10]}, cv=3).fit(means[~tested], labels[~tested])
    pooled = balanced_accuracy_score(labels[tested], svm.predict(means[tested]))
    print(f"distrep {run.mean_class_accuracy:.2%}, mean-pooled tokens {pooled:.2%}")


if __name__ == "__main__":
    main(sys.argv[1])
