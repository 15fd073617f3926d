# Medical charges, from a layer of our own.
name: insurance-custom-layers
data:
  path: ../datasets/cache/insurance.csv
  target: charges
  split: {random_state: 1}
model: insurance.py:of_custom_layers
train: {epochs: 1000, scale_target: false}
