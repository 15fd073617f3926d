# Life expectancy, from one sigmoid layer.
name: life-sigmoid
data:
  path: ../datasets/cache/life.csv
  target: Life expectancy
  split: {random_state: 1}
model: dense.py:regressor
params: {widths: [32], activation: sigmoid, optimizer: adam, rate: 0.01}
train: {epochs: 100, scale_target: false}
