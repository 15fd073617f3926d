# Medical charges, from a subclassed model of that layer.
name: insurance-custom-model
data:
  path: ../datasets/cache/insurance.csv
  target: charges
  split: {random_state: 1}
model: insurance.py:custom_model
params: {widths: [64, 32, 16]}
train: {epochs: 1000, scale_target: false}
