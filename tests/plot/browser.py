"""Headless Chromium, which draws WebGL in software and stays off the network."""

import os
import shutil
from typing import Any

FLAGS = """
    headless enable-unsafe-swiftshader use-angle=swiftshader window-size=1100,900 no-first-run
    disable-background-networking disable-component-update disable-sync disable-quic
"""


def open_browser() -> Any:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    plain = os.environ | {"LD_PRELOAD": ""}  # the driver aborts under a sanitizer's library
    service = webdriver.ChromeService(shutil.which("chromedriver"), env=plain)
    driver = webdriver.Chrome(options, service)
    driver.implicitly_wait(10)
    return driver
