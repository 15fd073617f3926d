"""Predicting on a file with pandas, scikit-learn and Keras. Run as `fit FOLDER` or `FOLDER IN OUT BATCH`."""

import sys
from pathlib import Path

import joblib
import keras
import numpy as np
import pandas as pd


def fit(folder: Path) -> None:
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    from benchmarks import serving_data as data

    frame = pd.read_csv(folder / "train.csv")
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
    prepare = make_column_transformer((StandardScaler(), data.NUMBERS), (encoder, list(data.CATEGORIES)))
    features = prepare.fit_transform(frame)
    model = data.dense(features.shape[1])
    model.fit(features, (frame["y"] == "yes").to_numpy(), epochs=3, verbose=0)
    model.save(folder / "model.keras")
    joblib.dump(prepare, folder / "prepare.joblib")


def predict(folder: Path, source: str, out: str, batch_size: int) -> None:
    frame = pd.read_csv(source)
    features = joblib.load(folder / "prepare.joblib").transform(frame).astype(np.float32)
    model = keras.saving.load_model(folder / "model.keras", compile=False)
    frame["prediction"] = np.where(model.predict(features, batch_size, verbose=0)[:, 0] > 0.5, "yes", "no")
    frame.to_csv(out, index=False)


if __name__ == "__main__":
    if sys.argv[1] == "fit":
        fit(Path(sys.argv[2]))
    else:
        predict(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))
