# House values, from two hidden layers.
name: housing-dense
data:
  path: ../datasets/cache/housing.csv
  target: median_house_value
  drop: ocean_proximity
  split: {random_state: 1}
model: dense.py:regressor
params: {widths: [64, 64], activation: relu, optimizer: adam, rate: 0.001}
train: {epochs: 50}
