import paddle
import pytest
from hypothesis import given, settings
from recogniser import CLASSES, Recogniser, make_batch, train_step

from pytest_devcompat import assertions, strategies


@pytest.mark.devcompat_needs("avg_pool2d", kernel_size=(2, 1), stride=(2, 1))
def test_it_computes_what_the_cpu_does(backend, rng):
    assertions.assert_matches_cpu(Recogniser(), make_batch(rng)[0])


def test_the_labels_fit(rng):
    assertions.assert_labels_fit((make_batch(rng)[1] for _ in range(10)), CLASSES)


def test_pretrained_weights_load(backend, tmp_path):
    path = str(tmp_path / "pretrained.pdparams")
    paddle.save(Recogniser().state_dict(), path)
    model = Recogniser()
    model.set_state_dict(paddle.load(path))
    assertions.assert_checkpoint_loaded(model, path)


@pytest.mark.cpu
def test_the_export_matches(backend, rng):
    assertions.assert_export_matches(Recogniser(), make_batch(rng)[0])


@pytest.mark.devcompat_needs("avg_pool2d", kernel_size=(2, 1), stride=(2, 1))
def test_training_resumes(backend, rng):
    batch = make_batch(rng)

    def build():
        model = Recogniser()
        return model, paddle.optimizer.Adam(1e-3, parameters=model.parameters())

    assertions.assert_resumes(build, lambda model, optimizer: train_step(model, optimizer, *batch))


@settings(deadline=None, max_examples=20)
@given(strategies.examples("softmax"))
def test_our_own_softmax(backend, example):
    x, axis = backend.tensor(example.inputs["x"]), example.attributes.axis
    powers = paddle.exp(x - x.max(axis, keepdim=True))
    example.assert_outputs(backend.numpy(powers / powers.sum(axis, keepdim=True)))
