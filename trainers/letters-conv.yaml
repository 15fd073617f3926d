# Handwritten letters, through a convolutional autoencoder.
name: letters-conv
data:
  path: ../datasets/cache/letters.csv
  task: autoencoder
  drop: column_1  # the label
  image: {height: 28, width: 28}
  validation: 0
  split: {random_state: 1}
model: letters.py:convolutional
train: {epochs: 10}
