import pytest
import torch
from recogniser import Recogniser, make_batch, train_step

from pytest_devcompat import assertions


@pytest.mark.devcompat_needs("avg_pool2d", kernel_size=(2, 1), stride=(2, 1))
def test_it_computes_what_the_cpu_does(backend, rng):
    assertions.assert_matches_cpu(Recogniser(), make_batch(rng)[0])


def test_pretrained_weights_load(backend, tmp_path):
    torch.save(Recogniser().state_dict(), tmp_path / "pretrained.pt")
    model = Recogniser()
    model.load_state_dict(torch.load(tmp_path / "pretrained.pt"))
    assertions.assert_checkpoint_loaded(model, tmp_path / "pretrained.pt")


@pytest.mark.cpu
def test_the_export_matches(backend, rng):
    assertions.assert_export_matches(Recogniser().head, rng.standard_normal((2, 48), "float32"))


@pytest.mark.devcompat_needs("avg_pool2d", kernel_size=(2, 1), stride=(2, 1))
def test_training_resumes(backend, rng):
    batch = make_batch(rng)

    def build():
        model = Recogniser()
        return model, torch.optim.Adam(model.parameters())

    assertions.assert_resumes(build, lambda model, optimizer: train_step(model, optimizer, *batch))
