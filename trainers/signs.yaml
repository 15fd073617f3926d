# Which number a hand shows, from a network written without layers.
name: signs
data:
  path: ../datasets/cache/signs.h5
  test: ../datasets/cache/test_signs.h5
  validation: 0
model: signs.py:build
train: {epochs: 100, shuffle: false}
