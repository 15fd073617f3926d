# Medical charges, with dropout and a Keras callback that stops early.
name: insurance-elu
data:
  path: ../datasets/cache/insurance.csv
  target: charges
  split: {random_state: 1}
model: insurance.py:stopping_early
train: {epochs: 1000, scale_target: false}
