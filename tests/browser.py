"""Drives Chromium through the pages that `stallprof view` writes. It opens only local files."""

import json
import os
import shutil
import sys
import unittest

from tests.harness import Case

sys.path.append("/usr/lib/python3/dist-packages")  # Debian's Selenium, under any Python.
try:
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service
except ImportError:
    webdriver = None

FLAGS = ("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
         "--disable-component-update --disable-sync --disable-dev-shm-usage").split()
LAPTOP = {"width": 1366, "height": 768, "deviceScaleFactor": 1, "mobile": False}


def start_browser(*flags):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (webdriver and chromium and driver):
        raise unittest.SkipTest("Chromium, its driver or Selenium is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS + list(flags) + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    browser = webdriver.Chrome(service=Service(driver), options=options)
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", LAPTOP)
    return browser


class BrowserCase(Case):
    """Every test ends by checking that the page logged nothing and asked for nothing."""

    @classmethod
    def setUpClass(cls):
        cls.browser = start_browser()
        cls.addClassCleanup(cls.browser.quit)

    def tearDown(self):
        self.assertEqual(self.browser.get_log("browser"), [])
        events = [json.loads(entry["message"])["message"]
                  for entry in self.browser.get_log("performance")]
        urls = {event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"}
        self.assertIn(self.page.as_uri(), urls)
        self.assertEqual([url for url in urls - {self.page.as_uri()}
                          if not url.startswith(("data:", "about:", "chrome"))], [])

    def view(self, *arguments):
        self.page = self.directory / "page.html"
        self.stallprof("view", "-o", self.page, *(arguments or ["run"]))
        self.open()

    def open(self, fragment=""):
        self.browser.get("about:blank")
        self.browser.get(f"{self.page.as_uri()}{fragment}")
        self.wait_until(lambda: self.all("nav"))

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector="main"):
        return self.browser.execute_script("return document.querySelector(arguments[0]).innerText",
                                           selector)

    def click(self, selector):
        self.find(selector).click()

    def follow(self, words):
        self.browser.find_element("partial link text", words).click()

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def drag(self, selector, start, end):
        """Between two points, in pixels from an element's top left corner."""
        element = self.find(selector)
        half = element.size["width"] // 2, element.size["height"] // 2
        actions = webdriver.ActionChains(self.browser, duration=0)
        actions.move_to_element_with_offset(element, start[0] - half[0], start[1] - half[1])
        actions.click_and_hold().move_by_offset(end[0] - start[0], end[1] - start[1])
        actions.release().perform()

    def grid(self, selector):
        """Each row's name and exact figures."""
        return self.browser.execute_script(
            """return [...document.querySelectorAll(arguments[0] + " tbody tr")]
                 .filter((row) => row.querySelector(".label"))
                 .map((row) => [row.querySelector(".label").textContent,
                     [...row.querySelectorAll("[data-value]")].map((c) => +c.dataset.value)])""",
            selector)

    def choose(self, grid, name):
        labels = self.all(f"#grid-{grid} .label")
        next(label for label in labels if label.get_attribute("textContent") == name).click()

    def table(self, name):
        """Each row's exact values, by the keys of the report."""
        return self.browser.execute_script(
            """return [...document.querySelectorAll(`#table-${arguments[0]} tbody tr`)]
                 .map((row) => [...row.querySelectorAll("[data-key]")])
                 .filter((cells) => cells.length)
                 .map((cells) => Object.fromEntries(cells.map((c) => [c.dataset.key,
                     c.matches(".text") ? c.getAttribute("title")
                                        : JSON.parse(c.dataset.value ?? "null")])))""", name)

    def visit_every_tab(self):
        """Return their texts."""
        texts = {}
        for tab in self.browser.execute_script(
                "return [...document.querySelectorAll('nav a')].map((link) => link.id)"):
            current, text = self.browser.execute_script(
                """document.getElementById(arguments[0]).click();
                   return [document.querySelector("[aria-current]").id,
                           document.querySelector("main").innerText]""", tab)
            self.assertEqual(current, tab)
            self.assertNotRegex(text, r"\bNaN\b|undefined|Infinity|\[object")
            texts[tab.removeprefix("tab-")] = text
        return texts
