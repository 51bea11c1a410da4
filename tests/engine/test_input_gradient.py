"""An attack on a reloaded model needs the gradient of the input, which training never does."""

import pytest
from runs import PADDLE_CPU, run_pytest, with_paddle_patched


@pytest.mark.slow
def test_a_graph_that_gives_its_input_a_wrong_gradient_is_caught(tmp_path):
    patch = """
        real = paddle.jit.to_static
        def to_static(function, **options):
            graph = real(function, **options)
            return lambda x, *rest: graph(2 * x.detach() - x, *rest)
        paddle.jit.to_static = to_static
    """
    selection = ("--devcompat-op=lenet", "--devcompat-mode=eager,graph", "--devcompat-level=smoke")
    run = run_pytest(tmp_path / "run", *PADDLE_CPU, *selection, environment=with_paddle_patched(tmp_path, patch))
    assert {(cell["mode"], cell["verdict"]) for cell in run.cells()} == {("eager", "pass"), ("graph", "wrong")}
