"""Drives the Chromium and ChromeDriver that are on PATH."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

_SWITCHES = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


def start():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for switch in _SWITCHES:
        options.add_argument(switch)
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    if is_root:
        options.add_argument("--no-sandbox")  # Chromium does not start as root otherwise.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def until(driver, condition):
    return WebDriverWait(driver, 60, poll_frequency=0.05).until(lambda _: condition())


def visit(driver, path, width=1280, height=900, filters=""):
    """Returns the milliseconds until the grid was painted, and until it could be searched."""
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    driver.get("about:blank")
    driver.get(f"{path.as_uri()}#{filters}")
    until(driver, lambda: driver.execute_script("return document.body.dataset.searchable"))
    return tuple(int(driver.execute_script(f"return document.body.dataset.{name}")) for name in ("ready", "searchable"))
