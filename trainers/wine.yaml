# Which of three cultivars a wine is. `make datasets/cache/wine.csv` writes the data, with no download.
name: wine
data:
  path: ../datasets/cache/wine.csv
  target: cultivar
  split: {random_state: 1}
model: wine.py:build
train: {epochs: 100, batch_size: 48}
