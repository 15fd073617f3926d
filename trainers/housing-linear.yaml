# House values by linear regression. For Adam: --set params.optimizer=adam --set params.rate=0.001
name: housing-linear
data:
  path: ../datasets/cache/housing.csv
  target: median_house_value
  drop: ocean_proximity
  split: {random_state: 1}
model: dense.py:regressor
params: {widths: [], optimizer: ftrl, rate: 0.1}
train: {epochs: 100, batch_size: 256}
