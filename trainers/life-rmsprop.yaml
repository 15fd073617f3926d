# Life expectancy, from a smaller network with ELU and RMSprop.
name: life-rmsprop
data:
  path: ../datasets/cache/life.csv
  target: Life expectancy
  split: {random_state: 1}
model: dense.py:regressor
params: {widths: [16, 8, 4], activation: elu, optimizer: rmsprop, rate: 0.001}
train: {epochs: 100, batch_size: 100, scale_target: false}
