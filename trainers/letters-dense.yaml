# Handwritten letters, through a code of 16 numbers.
name: letters-dense
data:
  path: ../datasets/cache/letters.csv
  task: autoencoder
  drop: column_1  # the label
  image: {height: 28, width: 28}
  validation: 0
  split: {random_state: 1}
model: letters.py:dense
train: {epochs: 20}
