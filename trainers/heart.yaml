# Whether a patient has heart disease.
name: heart
data:
  path: ../datasets/cache/heart.csv
  target: target
  columns: {sex: raw, cp: raw, fbs: raw, restecg: raw, exang: raw, slope: raw, ca: raw, thal: raw}
  validation: 0.15
  split: {random_state: 1, validation_random_state: 10}
model: diagnosis.py:build
params: {widths: [12, 8], optimizer: adam}
train: {epochs: 100, batch_size: 16}
