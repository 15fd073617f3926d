# One unit learns whether 2 x1 + 2 x2 + 6 x3 is at least 5.
name: perceptron
data:
  path: ../datasets/cache/perceptron.csv
  target: fires
  columns: {x1: raw, x2: raw, x3: raw}
  test: 0
  validation: 0
model: perceptron.py:build
train: {epochs: 200}
