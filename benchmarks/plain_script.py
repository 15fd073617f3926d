"""The insurance-relu job as a Keras user would write it: read, encode, fit, evaluate, export."""

import json
import sys
import tempfile

import keras
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

table = pd.get_dummies(pd.read_csv(sys.argv[1]), columns=["sex", "smoker"], drop_first=True)
y = table.pop("charges").to_numpy("float32")
x, test_x, y, test_y = train_test_split(
    pd.get_dummies(table).to_numpy("float32"), y, test_size=0.2, random_state=1
)
scaler = StandardScaler().fit(x)
dense = keras.layers.Dense
model = keras.Sequential([keras.Input(x.shape[1:]), dense(32, "relu"), dense(64, "relu"), dense(1)])
model.compile("adam", "mse", metrics=["mae"])
model.fit(scaler.transform(x), y, epochs=1000, batch_size=32, validation_split=0.2, verbose=0)
scores = model.evaluate(scaler.transform(test_x), test_y, verbose=0, return_dict=True)
with tempfile.TemporaryDirectory() as folder:
    model.export(folder, verbose=False)
print(json.dumps({"metrics": scores}))
