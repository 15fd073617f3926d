# Medical charges.
name: insurance-relu
data:
  path: ../datasets/cache/insurance.csv
  target: charges
  split: {random_state: 1}
model: dense.py:regressor
params: {widths: [32, 64], activation: relu, optimizer: adam, rate: 0.001}
train: {epochs: 1000, scale_target: false}
