# Life expectancy, from three layers, with weight histograms for TensorBoard.
name: life-adam
data:
  path: ../datasets/cache/life.csv
  target: Life expectancy
  split: {random_state: 1}
model: dense.py:regressor
params: {widths: [32, 16, 4], activation: relu, optimizer: adam, rate: 0.001}
train: {epochs: 500, batch_size: 100, scale_target: false, histograms: true}
