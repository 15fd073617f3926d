"""The two ways to train the dense insurance model on two workers without tfleet.

`tf-keras` is Keras 2's `fit`, tuned. `guide` is Keras 3 in the custom loop of TensorFlow's own guide.
"""

import json
import os
import sys
import time

from tfleet.supervise import netns

EPOCHS, BATCH = 50, 32


def work(kind: str, arrays: str, rank: int) -> float:
    cluster = {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})
    os.environ["TF_USE_LEGACY_KERAS"] = str(int(kind == "tf-keras"))
    import numpy as np  # only now: joining a namespace needs a process with one thread
    import tensorflow as tf

    # The thread counts that tfleet's workers use, which are faster here than the defaults.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    strategy, keras = tf.distribute.MultiWorkerMirroredStrategy(), tf.keras
    x, y, held_x, held_y = np.load(arrays).values()
    steps, ends = -(-len(x) // BATCH), []
    train = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).repeat().batch(BATCH).prefetch(4)
    held_out = tf.data.Dataset.from_tensors((held_x, held_y)).repeat()
    with strategy.scope():
        dense = keras.layers.Dense
        model = keras.Sequential([keras.Input(x.shape[1:]), dense(32, "relu"), dense(64, "relu"), dense(1)])
        optimizer = keras.optimizers.Adam()
        metrics = [keras.metrics.MeanSquaredError(), keras.metrics.MeanAbsoluteError()]
        if kind == "tf-keras":
            model.compile(optimizer, "mse", metrics=metrics[1:], steps_per_execution=steps)

    if kind == "tf-keras":
        clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
        options = {"validation_data": held_out, "validation_steps": 1, "callbacks": [clock], "verbose": 0}
        model.fit(train, epochs=EPOCHS, steps_per_epoch=steps, **options)
    else:

        def learn(x, y):
            with tf.GradientTape() as tape:
                guess = model(x, training=True)
                loss = tf.nn.compute_average_loss(tf.square(y - guess), global_batch_size=BATCH)
            optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights, strict=True))
            for metric in metrics:
                metric.update_state(y, guess)

        def judge(x, y):
            for metric in metrics:
                metric.update_state(y, model(x))

        passes = [
            (
                tf.function(lambda batches, step=step: strategy.run(step, next(batches))),
                iter(strategy.experimental_distribute_dataset(data)),
                count,
            )
            for step, data, count in ((learn, train, steps), (judge, held_out, 1))
        ]
        for _ in range(EPOCHS):
            for step, batches, count in passes:
                for _ in range(count):
                    step(batches)
                for metric in metrics:
                    float(metric.result())
                    metric.reset_state()
            ends.append(time.perf_counter())
    return steps * BATCH * (EPOCHS - 1) / (ends[-1] - ends[0])


def main() -> None:
    kind, arrays = sys.argv[1:]
    with netns.private_network() as holder:
        netns.join(holder)
    peer = os.fork()
    rate = work(kind, arrays, rank=int(peer == 0))
    if peer:
        print(json.dumps({"examples_per_second": rate}), flush=True)
    time.sleep(0.5)  # so that neither takes the other's exit for a crash
    os._exit(0)


if __name__ == "__main__":
    main()
