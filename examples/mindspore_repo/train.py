import mindspore as ms
import numpy as np
from lenet import LeNet, make_batch
from mindspore import dataset, nn, train

ms.set_context(mode=ms.GRAPH_MODE, device_target="Ascend")

rng = np.random.default_rng(0)
batches = dataset.GeneratorDataset([make_batch(rng) for _ in range(32)], ["image", "label"])
network = LeNet()
loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
model = train.Model(network, loss, nn.Momentum(network.trainable_params(), 0.01, 0.9))
model.train(5, batches, callbacks=[train.LossMonitor()], dataset_sink_mode=True)
ms.save_checkpoint(network, "lenet.ckpt")
