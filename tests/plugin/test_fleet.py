import socket
import venv

import pytest
from gateways import ONE_CELL
from runs import PADDLE_CPU, run_pytest, with_modules, with_softmax_fault


def test_one_command_gives_one_matrix_that_points_at_the_odd_host(tmp_path, host):
    fault = with_softmax_fault(tmp_path / "patch", "return real(x, axis) * 2") | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    no_framework = with_modules(tmp_path / "modules", paddle="raise ImportError('libdnnl.so.3 is missing')")
    venv.create(tmp_path / "bare")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        gateways = [host("north"), host("south", fault), host("broken", no_framework), "--tx=popen//id=here"]
        gateways += [f"--tx=socket=127.0.0.1:{closed.getsockname()[1]}//id=down"]
        gateways += [f"--tx=popen//python={tmp_path}/bare/bin/python//id=bare"]
        run = run_pytest(tmp_path / "controller", *PADDLE_CPU, *ONE_CELL, "--dist=each", *gateways)
    assert (run.status, run.matrix["complete"]) == (1, True), run.output
    verdicts = {run.matrix["targets"][own["target"]]["machine"]: own["verdict"] for own in run.cells()}
    assert verdicts == {"north": "pass", "south": "wrong", "here": "pass"}
    assert "on cpu at south differs from its 2 peers in 1 cell" in run.summary
    assert "unlike its peers: ONEDNN_MAX_CPU_ISA: unset -> AVX2" in run.summary
    assert "at south differs" in (run.report / "matrix.html").read_text("utf-8")
    problems = "\n".join(run.matrix["problems"])
    for phrase in ("down cannot be reached", "bare has no pytest-devcompat", "broken: paddle fails to load"):
        assert phrase in problems
    assert "127.0.0.1" not in (run.report / "matrix.json").read_text()
    assert run.run_script(run.findings()[0], fault).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [(("-n2", "--dist=each"), "Use plain -n, or --tx"), (("--tx=popen//id=a", "--dist=load"), "Use --dist each")],
)
def test_gateways_that_would_mix_up_their_results_are_refused(tmp_path, arguments, phrase):
    run = run_pytest(tmp_path, *PADDLE_CPU, *arguments)
    assert (run.status, phrase in run.output) == (pytest.ExitCode.USAGE_ERROR, True)
