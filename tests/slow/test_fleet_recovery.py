from gateways import ONE_CELL
from runs import PADDLE_CPU, run_pytest, with_softmax_fault


def test_a_host_that_dies_loses_no_other_and_is_resumed(tmp_path, host):
    kill = "import psutil; [p.kill() for p in psutil.Process().parents() if 'socketserver' in ''.join(p.cmdline())]"
    steady, arguments = host("steady"), (*PADDLE_CPU, *ONE_CELL)
    run = run_pytest(
        tmp_path / "controller", *arguments, steady, host("frail", with_softmax_fault(tmp_path / "patch", kill))
    )
    assert (run.status, run.matrix["complete"], len(run.cells(verdict="pass"))) == (1, False, 1), run.output
    assert "frail was lost before its end" in run.summary
    resumed = run_pytest(run.folder, "--devcompat-resume", steady, "--tx=popen//id=frail")
    assert (resumed.status, resumed.matrix["complete"], len(resumed.cells(verdict="pass"))) == (0, True, 2), (
        resumed.output
    )
    assert all(timing in resumed.matrix["timings"] for timing in run.matrix["timings"])
