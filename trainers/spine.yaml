# Whether a spine is normal.
name: spine
data:
  path: ../datasets/cache/Dataset_spine.csv
  target: Class_att
  classes: [Abnormal, Normal]
  test: 0.15
  validation: 0.15
  split: {random_state: 10, validation_random_state: 10}
model: diagnosis.py:build
params: {widths: [16, 8], optimizer: rmsprop}
train: {epochs: 10, batch_size: 16}
