# A line through noisy points, by gradient descent on all of them at once.
name: line-tape
data:
  path: ../datasets/cache/line.csv
  target: y
  columns: {x: raw}
  test: 0
  validation: 0
model: line.py:with_tape
train: {epochs: 100, batch_size: 130, scale_target: false}
