"""The whole job from Python, and then its parts one by one, on digits pasted into photographs."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

import distrep
from distrep.demo import MANIFEST, make_digits


def whole_job(folder):
    run = distrep.run(folder / MANIFEST, folder / "run", workers=0)
    print(f"distrep.run: {run.mean_class_accuracy:.1%}")
    (prediction,) = distrep.load(run).predict([folder / run.predictions[0].path])
    print(f"  {run.predictions[0].path} shows a {prediction.label} at {prediction[5:9]}")


def parts(paths, labels):
    sift = distrep.DenseSift()
    items = [sift(np.asarray(Image.open(path).convert("L"))) for path in paths]
    train, test, train_labels, test_labels = train_test_split(
        items, labels, stratify=labels, random_state=0
    )
    pipeline = make_pipeline(distrep.AnchorEncoder(), distrep.LatentWindowClassifier())
    search = GridSearchCV(pipeline, {"latentwindowclassifier__windows": ["pyramid", "crop"]}, cv=2)
    search.fit(train, train_labels)
    print(f"estimators: {search.score(test, test_labels):.1%} with {search.best_params_}")
    encoder, classifier = search.best_estimator_
    (box,) = classifier.predict_boxes(encoder.transform(test[:1]))
    print(f"  the first test picture's evidence is at {box.round(1).tolist()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truth = make_digits(folder, classes=3, train=30, test=10)
        whole_job(folder)
        parts([folder / path for path in truth], [label for label, _ in truth.values()])
