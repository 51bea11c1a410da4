"""Trains a model that others wrote, on random data: `zoo.py NAME [STEPS]`. It prints the seconds that each step took.

paddleseg and mindcv have to be installed for their models.
"""

import sys
import time

import numpy as np

PADDLE_VISION = ("resnet18", "mobilenet_v3_small", "shufflenet_v2_x0_5")
MINDCV = ("resnet18", "mobilenet_v2_050_128")
NAMES = (*(f"paddle.{n}" for n in PADDLE_VISION), "paddleseg.DeepLabV3P", *(f"mindcv.{n}" for n in MINDCV))
BATCH, SIDE, CLASSES = 2, 64, 10


def paddle_step(package, name, images, rng):
    import paddle

    if package == "paddleseg":
        from paddleseg import models

        model = getattr(models, name)(CLASSES, models.ResNet50_vd(output_stride=16), aspp_ratios=(1, 6, 12, 18))
        labels = rng.integers(0, CLASSES, (BATCH, SIDE, SIDE))
        criterion = models.losses.CrossEntropyLoss()
    else:
        model = getattr(paddle.vision.models, name)(num_classes=CLASSES)
        labels, criterion = rng.integers(0, CLASSES, BATCH), paddle.nn.CrossEntropyLoss()
    optimizer = paddle.optimizer.Momentum(0.001, parameters=model.parameters())

    def step():
        logits = model(paddle.to_tensor(images))
        loss = criterion(logits[0] if isinstance(logits, list) else logits, paddle.to_tensor(labels))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    return step


def mindspore_step(package, name, images, rng):
    import mindcv
    import mindspore as ms

    model, labels = mindcv.create_model(name, num_classes=CLASSES), rng.integers(0, CLASSES, BATCH, np.int32)
    optimizer = mindcv.create_optimizer(model.trainable_params(), "momentum", 0.001)
    train = ms.nn.TrainOneStepCell(ms.nn.WithLossCell(model, mindcv.create_loss()), optimizer).set_train()
    return lambda: float(train(ms.Tensor(images), ms.Tensor(labels)).asnumpy())


if __name__ == "__main__":
    package, name = sys.argv[1].split(".")
    rng = np.random.default_rng(0)
    images = rng.standard_normal((BATCH, 3, SIDE, SIDE), dtype=np.float32)
    step = (mindspore_step if package == "mindcv" else paddle_step)(package, name, images, rng)
    for _ in range(int(sys.argv[2]) if sys.argv[2:] else 3):
        start = time.perf_counter()
        step()
        print(time.perf_counter() - start, flush=True)
