"""Fixtures that open the console in Chromium and in Firefox. With SCREENSHOTS set to a folder, they keep pictures."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import Site, until
from selenium import webdriver
from selenium.common.exceptions import (
    ElementClickInterceptedException,
    MoveTargetOutOfBoundsException,
    StaleElementReferenceException,
)
from selenium.webdriver.common.keys import Keys

FIREFOX = Path(os.environ["CI_CACHE"]) / "firefox/bin"
WIDE, NARROW = 1180, 380

# Each takes a selector for where to look, and a name.
FIND_BUTTON = """return [...document.querySelectorAll(`${arguments[0]} :is(button, summary)`)]
    .find((it) => it.checkVisibility() && !it.ariaDisabled
        && (it.ariaLabel ?? it.firstChild.textContent) === arguments[1])"""
FIND_FIELD = """return [...document.querySelectorAll(`${arguments[0]} label`)]
    .find((it) => it.checkVisibility() && it.firstChild.textContent === arguments[1])?.control"""
# A button may move while the page loads. A click that misses it has no effect, and is tried again.
AIM = """const [button] = arguments;
    button.scrollIntoView({ block: "center" });
    window.aim?.abort();
    window.aim = new AbortController();
    addEventListener("click", (event) => {
        if (button.contains(event.target)) return aim.abort();
        event.preventDefault();
        event.stopImmediatePropagation();
    }, { capture: true, signal: aim.signal })"""
WATCH_FAULTS = """window.faults = [];
    for (const type of ["error", "unhandledrejection", "securitypolicyviolation"])
        addEventListener(type, (it) => faults.push(String(it.message ?? it.reason ?? it.violatedDirective)))"""


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic disable-background-networking disable-component-update disable-sync"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = str(FIREFOX / "FirefoxApp/firefox")
    options.add_argument("--headless")
    for service in ("network.captive-portal-service", "network.connectivity-service", "dom.push.connection"):
        options.set_preference(f"{service}.enabled", False)
    return webdriver.Firefox(options, webdriver.FirefoxService(str(FIREFOX / "geckodriver")))


class Page:
    """Every method waits for what it needs, since the page redraws itself."""

    def __init__(self, driver, folder):
        self.driver = driver
        self.folder = folder
        self.run = driver.execute_script

    def open(self, url):
        self.driver.get(url)
        self.run(WATCH_FAULTS)
        return self

    def resize(self, width):
        """No window gets narrower than about 500 pixels, but Chromium can act as a phone."""
        if self.driver.name == "firefox":
            self.driver.set_window_size(width, 1000)
        else:
            screen = {"width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": False}
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def texts(self, selector):
        visible = "[...document.querySelectorAll(arguments[0])].filter((it) => it.checkVisibility())"
        return self.run(f"return {visible}.map((it) => it.innerText ?? it.textContent)", selector)

    def wait(self, selector, test):
        """Returns the texts of the visible matches, once they pass `test`."""
        try:
            return until(lambda: test(texts := self.texts(selector)) and [texts])[0]
        except TimeoutError:
            pytest.fail(f"{selector} holds {self.texts(selector)}; the page warns of {self.texts('.bad')}")

    def sees(self, selector, text):
        return "\n".join(self.wait(selector, lambda texts: text in "\n".join(texts)))

    def lacks(self, selector, text):
        self.wait(selector, lambda texts: text not in "\n".join(texts))

    def lists(self, selector, expected):
        self.wait(selector, lambda texts: texts == expected)

    def field(self, label, within="body"):
        return until(lambda: self.run(FIND_FIELD, within, label))

    def type(self, label, text, within="body"):
        field = self.field(label, within)
        field.clear()
        field.send_keys(text)

    def submit(self, label, text, within="body"):
        self.type(label, text, within)
        field = self.field(label, within)
        until(lambda: not self.run("return arguments[0].form.querySelector('[aria-disabled]')", field))
        field.send_keys(Keys.ENTER)

    def choose(self, label, content, name="rows.csv"):
        (self.folder / name).write_text(content)
        self.field(label).send_keys(str(self.folder / name))

    def button(self, name, within="body"):
        return until(lambda: self.run(FIND_BUTTON, within, name))

    def click(self, name, within="body", twice=False):
        def attempt():
            try:
                button = self.button(name, within)
                self.run(AIM, button)
                if twice:
                    webdriver.ActionChains(self.driver, duration=0).double_click(button).perform()
                else:
                    button.click()
            except (ElementClickInterceptedException, MoveTargetOutOfBoundsException, StaleElementReferenceException):
                return False
            return self.run("return aim.signal.aborted")

        until(attempt)

    def confirm(self, name):
        self.run("window.confirm = (question) => window.asked = question")
        self.click(name)
        assert self.run("return window.asked")


@pytest.fixture(scope="module", params=[chromium, firefox])
def driver(request):
    with request.param() as driver:
        Page(driver, None).resize(WIDE)
        yield driver


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    """For the servers that a file's tests share, in both browsers."""
    site = Site(tmp_path_factory.mktemp("shared"))
    yield site
    for process in site.processes:
        process.kill()


@pytest.fixture
def page(driver, request, tmp_path):
    """It must end with no error in its scripts, and fit a wide window and a narrow one."""
    page = Page(driver, tmp_path)
    yield page
    try:
        for width in (NARROW, WIDE):
            page.resize(width)
            assert page.run("return document.documentElement.scrollWidth <= innerWidth")
            if folder := os.environ.get("SCREENSHOTS"):
                driver.save_screenshot(f"{folder}/{request.node.name[5:45]}-{driver.name}-{width}.png")
        assert not page.run("return window.faults")
    finally:
        driver.get("about:blank")
