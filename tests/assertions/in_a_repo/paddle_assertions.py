"""Run by test_assertions.py, on an emulated npu whose faults each need a size that no other test here has."""

import numpy as np
import paddle
import pytest
from paddle import nn

from pytest_devcompat import assertions

pytestmark = pytest.mark.usefixtures("backend")


class Net(nn.Layer):
    def __init__(self, width=4, classes=3, stride=2):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2D(3, width, 3), nn.BatchNorm2D(width), nn.ReLU(), nn.Dropout())
        self.pool = nn.AvgPool2D(2, stride)
        self.head = nn.Linear(width, classes)

    def forward(self, x):
        return nn.functional.softmax(self.head(self.pool(self.body(x)).mean((2, 3))))


@pytest.fixture
def images(rng):
    return rng.standard_normal((2, 3, 10, 10), dtype=np.float32)


def failure(assertion, *arguments, **named):
    with pytest.raises(AssertionError) as caught:
        assertion(*arguments, **named)
    return str(caught.value)


def test_a_healthy_model_matches_and_is_left_as_it_was(images):
    model = Net()
    before = {name: value.numpy() for name, value in model.state_dict().items()}
    assertions.assert_matches_cpu(model, images)
    assert all(np.array_equal(value.numpy(), before[name]) for name, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_deep_model_matches(rng):
    assertions.assert_matches_cpu(paddle.vision.models.resnet18(), rng.standard_normal((2, 3, 32, 32), np.float32))


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"width": 5}, "layer pool (AvgPool2D), in forward: its output differs from the CPU's by"),
        ({"width": 6}, "layer pool (AvgPool2D), in backward: the gradient of its input differs"),
        ({"width": 7}, "layer pool (AvgPool2D), in forward: its output differs from the CPU's widely"),
        ({"stride": (2, 1)}, "layer pool (AvgPool2D) fails in backward, and not on the CPU"),
        ({"classes": 9}, "the first to diverge is Net, in forward"),
    ],
)
def test_the_first_layer_that_diverges_is_named(images, options, told):
    assert told in failure(assertions.assert_matches_cpu, Net(**options), images)


def test_a_fault_in_backward_does_not_count_for_inference(images):
    model = Net(width=6)
    assertions.assert_matches_cpu(model, images, backward=False)
    assert "backward" in failure(assertions.assert_matches_cpu, model, images)


def test_a_random_model_is_not_blamed_on_the_device(images):
    class Noisy(nn.Layer):
        def forward(self, x):
            return x + paddle.rand(x.shape)

    assert "the model is random" in failure(assertions.assert_matches_cpu, Noisy(), images)


@pytest.mark.parametrize(
    ("rename", "told"),
    [
        (lambda name: f"backbone.{name}", "Strip the prefix 'backbone.' from the checkpoint's names, and 8 of them"),
        (lambda name: name.replace("body", "trunk"), "Replace the prefix 'trunk.' with 'body.'"),
        (lambda name: name.replace("head.weight", "head.weights"), "head.weight ~ head.weights"),
        (lambda name: f"z{hash(name)}", "0 of the model's 8 parameters are loaded, 8 missing"),
    ],
)
def test_a_checkpoint_with_other_names(rename, told):
    model = Net()
    checkpoint = {rename(name): value for name, value in model.state_dict().items()}
    assert told in failure(assertions.assert_checkpoint_loaded, model, checkpoint)


def test_a_checkpoint_that_was_never_loaded():
    assert "2 with other values" in failure(assertions.assert_checkpoint_loaded, Net(), Net().state_dict())


def test_a_head_of_another_shape_has_to_be_named():
    model, checkpoint = Net(), Net(classes=10).state_dict()
    model.set_state_dict(checkpoint)
    told = failure(assertions.assert_checkpoint_loaded, model, checkpoint)
    assert "head.weight is (4, 10) there and (4, 3) in the model" in told
    assertions.assert_checkpoint_loaded(model, checkpoint, ignore="head.*")
    assert "no parameter to check" in failure(assertions.assert_checkpoint_loaded, model, checkpoint, ignore="*")


def test_a_cut_or_absent_checkpoint(tmp_path):
    model, path = Net(), tmp_path / "cut.pdparams"
    assert "there is no checkpoint file" in failure(assertions.assert_checkpoint_loaded, model, path)
    paddle.save(model.state_dict(), str(path))
    path.write_bytes(path.read_bytes()[:300])
    assert "may be cut short" in failure(assertions.assert_checkpoint_loaded, model, path)


def build():
    model = Net()
    return model, paddle.optimizer.Adam(0.01, parameters=model.parameters())


def stepping(batch):
    def step(model, optimizer):
        model(paddle.to_tensor(batch()))[:, 0].sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    return step


def test_bare_weights_are_no_run_to_resume(images):
    model, optimizer = build()
    stepping(lambda: images)(model, optimizer)
    assert "cannot resume" in failure(assertions.assert_checkpoint_loaded, model, model.state_dict(), optimizer)
    assertions.assert_checkpoint_loaded(model, [model.state_dict(), optimizer.state_dict()], optimizer)


def test_resuming_names_what_was_lost(images, rng):
    def save(model, optimizer, folder):
        paddle.save(model.state_dict(), str(folder / "weights"))

    def load(model, optimizer, folder):
        model.set_state_dict(paddle.load(str(folder / "weights")))

    step, other_batches = stepping(lambda: images), stepping(lambda: rng.random(images.shape, np.float32))
    assertions.assert_resumes(build, step)
    assert "the optimizer's state" in failure(assertions.assert_resumes, build, step, save, load)
    assert "are not as saved" in failure(assertions.assert_resumes, build, step, save, lambda *_: None)
    assert "one fixed batch" in failure(assertions.assert_resumes, build, other_batches)
    assert "changes no parameter" in failure(assertions.assert_resumes, build, lambda *_: None)


def test_labels_may_be_tensors():
    assert "18 (1 time" in failure(assertions.assert_labels_fit, [paddle.to_tensor([0, 18])], 18)
