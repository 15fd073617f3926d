# The network of life-adam, with plain gradient descent.
name: life-sgd
data:
  path: ../datasets/cache/life.csv
  target: Life expectancy
  split: {random_state: 1}
model: dense.py:regressor
params: {widths: [32, 16, 4], activation: relu, optimizer: sgd, rate: 0.001}
train: {epochs: 100, batch_size: 100, scale_target: false}
