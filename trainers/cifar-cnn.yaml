# CIFAR-10 from arrays.
name: cifar-cnn
data:
  path: ../datasets/cache/cifar10.npz
  split: last
model: cifar.py:build
train: {epochs: 5, batch_size: 128}
