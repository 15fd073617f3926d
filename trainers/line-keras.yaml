# The same line as one Dense unit.
name: line-keras
data:
  path: ../datasets/cache/line.csv
  target: y
  columns: {x: raw}
  test: 0
  validation: 0
model: line.py:with_layer
train: {epochs: 100, scale_target: false}
