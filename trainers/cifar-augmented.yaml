# CIFAR-10 from a folder of JPEGs for each class, with dropout and augmentation.
name: cifar-augmented
data:
  path: ../datasets/cache/cifar10_jpeg
model: cifar.py:build
params: {dropout: 0.25}
train:
  epochs: 5
  batch_size: 128
  augment: {rotation: 30, shift: 0.05, zoom: 0.3, flip: true}
