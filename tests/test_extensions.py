"""Ops and backends from outside the package."""

import shutil
from pathlib import Path

import pytest
from runs import PADDLE_CPU, run_pytest, with_modules

EXAMPLE = Path(__file__).parents[1] / "examples" / "extension"
DOUBLE = """
    from pytest_devcompat.backends.record import Binding
    from pytest_devcompat.extension import Extension
    from pytest_devcompat.ops.common import variants
    from pytest_devcompat.ops.record import Call, Op

    def build(choices, fill):
        return Call({{"x": fill.values([choices.size("size", 1, 4)])}})

    EXTENSION = Extension(
        [Op({name!r}, "doubling", "", build, lambda a, x: {reference}, variants("plain"), dtypes=["float32"])],
        {{{backend!r}: [Binding({name!r}, "paddle.Tensor.__mul__", lambda a: {source!r})]}},
    )
"""


def doubling(name="double", reference="x + x", backend="paddle", source="x * 2"):
    return DOUBLE.format(name=name, reference=reference, backend=backend, source=source)


def run_with(tmp_path, module, *arguments):
    environment = with_modules(tmp_path / "modules", extra=module)
    selection = (*PADDLE_CPU, "--devcompat-extension=extra", "--devcompat-op=double", *arguments)
    return run_pytest(tmp_path / "run", *selection, environment=environment)


@pytest.mark.parametrize("workers", ["0", pytest.param("2", marks=pytest.mark.slow)])
def test_the_example_adds_an_op_and_a_backend(tmp_path, workers):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    arguments = "--devcompat --devcompat-extension=extras.py --devcompat-op=hypot,tanh,cos --devcompat-dtype=float32"
    run = run_pytest(tmp_path, *arguments.split(), "--devcompat-framework=paddle,autograd", "-n", workers)
    assert run.status == 0, run.output
    passed = {cell["api"] for cell in run.cells(verdict="pass", phase="backward")}
    assert {"paddle.hypot", "autograd.numpy.hypot", "autograd.numpy.tanh"} <= passed
    assert {(cell["op"], cell["reason"]) for cell in run.cells(verdict="not-run")} == {
        ("cos", "the autograd backend has no binding for cos")
    }


def test_an_installed_extension_needs_no_option_and_its_findings_have_scripts(tmp_path):
    environment = with_modules(tmp_path / "modules", extra=doubling(source="x * 3"))
    (metadata := tmp_path / "modules" / "extra-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[pytest_devcompat.extensions]\nextra = extra\n")
    run = run_pytest(tmp_path / "run", *PADDLE_CPU, "--devcompat-op=double", environment=environment)
    (finding,) = run.findings(variant="plain", phase="forward", verdict="wrong")
    run.assert_script_shows(finding)


def test_an_extensions_op_replaces_ours_of_the_same_name(tmp_path):
    environment = with_modules(tmp_path / "modules", extra=doubling(name="tanh"))
    selection = (*PADDLE_CPU, "--devcompat-extension=extra", "--devcompat-op=tanh")
    run = run_pytest(tmp_path / "run", *selection, environment=environment)
    assert run.status == 0, run.summary
    assert {cell["api"] for cell in run.cells(verdict="pass")} == {"paddle.Tensor.__mul__"}


def test_a_fault_in_a_binding_or_reference_is_ours_and_not_the_frameworks(tmp_path):
    modules = {
        "misspelt": doubling("misspelt", source="pddle.tanh(x)"),
        "unfinished": doubling("unfinished", source="x *"),
        "bad_reference": doubling("bad_reference", reference="x.no_such_method()"),
    }
    options = [f"--devcompat-{option}={name}" for name in modules for option in ("extension", "op")]
    environment = with_modules(tmp_path / "modules", **modules)
    run = run_pytest(tmp_path / "run", *PADDLE_CPU, *options, "-n2", environment=environment)
    assert (run.status, run.findings()) == (1, [])
    assert {(cell["op"], cell["verdict"]) for cell in run.cells()} == {(name, "not-run") for name in modules}
    for name in modules:
        assert f"in {name}, not the framework's" in run.summary


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("import no_such_module", "cannot load the extension extra: ModuleNotFoundError"),
        ("", "extra is no extension"),
        (doubling() + "    EXTENSION.ops.extend(EXTENSION.ops)", "adds the op double, which is there already"),
        (doubling(name="../up"), "may have only small letters"),
        (doubling(backend="padle"), "paddle"),
    ],
    ids=["import", "empty", "taken name", "bad name", "unknown backend"],
)
def test_a_broken_extension_is_named_with_the_cause(tmp_path, module, cause):
    run = run_with(tmp_path, module)
    assert (run.status, cause in run.output, "Traceback" in run.output) == (4, True, False), run.output
