"""Reading a run's options without pytest."""

from pathlib import Path

import pytest

from pytest_devcompat.errors import SetupError
from pytest_devcompat.runs.options import Options, read_settings


def test_the_command_line_comes_before_the_ini_file_and_that_before_an_earlier_run():
    options = Options({"level": ["deep"]}, from_ini={"level": ["smoke"], "seed": ["3"]})
    settings = read_settings(options, inherited={"level": ["default"], "seed": ["4"], "op": ["relu"]})
    assert (settings.level, settings.seed, settings.ops) == ("deep", 3, ["relu"])


def test_a_path_starts_where_it_was_written():
    options = Options({"report": ["out"]}, folder=Path("here"), from_ini={"baseline": ["old"]}, ini_folder=Path("root"))
    settings = read_settings(options)
    assert (settings.report, settings.baseline) == (Path("here/out"), Path("root/old"))


@pytest.mark.parametrize(("text", "jobs"), [("1", 1), (" 16 ", 16), ("AUTO", None)])
def test_jobs(text, jobs):
    assert read_settings(Options({"jobs": [text]})).jobs == jobs


@pytest.mark.parametrize("text", ["0", "-1", "1.5", "many", "99999", "\uff12"])
@pytest.mark.parametrize("prefix", ["--", "--devcompat-"])
def test_a_bad_number_of_jobs_is_named_as_the_user_wrote_it(prefix, text):
    with pytest.raises(SetupError, match=f"cannot read {prefix}jobs="):
        read_settings(Options({"jobs": [text]}, prefix))
