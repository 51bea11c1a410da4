"""`slow/test_manual_commands.py` runs the commands."""

import argparse
import importlib
import re

import pytest
from manual import PAGES

from pytest_devcompat.cli import COMMANDS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], path


def test_every_option_that_it_names_exists(pytestconfig):
    text = "\n".join(page.read_text() for page in PAGES)
    for name in set(re.findall(r"--devcompat-[a-z-]+", text)):
        pytestconfig.getoption(name)
    for command, rest in (uses := re.findall(r"devcompat (\w+) ([^`#|\n]*)", text)):
        if command in COMMANDS and command != "run":  # that one hands its options to pytest
            parser = argparse.ArgumentParser()
            importlib.import_module(f"pytest_devcompat.cli.{command}").add_arguments(parser)
            for name in re.findall(r"--[a-z-]+", f" {rest}".partition(" -- ")[0]):
                assert name in parser.format_help(), (command, name)
    assert uses
