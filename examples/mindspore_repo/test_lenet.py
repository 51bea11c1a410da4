import mindspore as ms
import pytest
from lenet import CLASSES, LeNet, make_batch
from mindspore import nn

from pytest_devcompat import assertions


def test_it_computes_what_the_cpu_does(backend, rng):
    assertions.assert_matches_cpu(LeNet(), make_batch(rng)[0])


def test_the_labels_fit(rng):
    assertions.assert_labels_fit(make_batch(rng, 1000)[1], CLASSES)


def test_a_checkpoint_loads(backend, tmp_path):
    path = str(tmp_path / "lenet.ckpt")
    ms.save_checkpoint(LeNet(), path)
    network = LeNet()
    ms.load_param_into_net(network, ms.load_checkpoint(path))
    assertions.assert_checkpoint_loaded(network, path)


def test_the_export_matches(backend, rng):
    assertions.assert_export_matches(LeNet(), make_batch(rng)[0])


@pytest.mark.devcompat_needs("cross_entropy", labels="sparse", label_dtype="int32")
def test_training_resumes(backend, rng):
    images, labels = map(backend.tensor, make_batch(rng))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

    def build():
        network = LeNet()
        return network, nn.Momentum(network.trainable_params(), 0.01, 0.9)

    def step(network, optimizer):
        optimizer(ms.grad(lambda: loss(network(images), labels), None, optimizer.parameters)())

    assertions.assert_resumes(build, step)
