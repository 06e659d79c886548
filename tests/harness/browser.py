"""Headless Chromium, for pages on this machine."""

import contextlib
import os

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .processes import wait_for
from .server import find_program

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--window-size=1300,1000",
)


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = str(find_program("chromium"))
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        for flag in FLAGS + (("--no-sandbox",) if os.geteuid() == 0 else ()):
            options.add_argument(flag)
        super().__init__(service=Service(str(find_program("chromedriver"))), options=options)

    def visit(self, url):
        """Loads the page afresh, even if only the fragment differs."""
        self.get("about:blank")
        self.get(url)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        """Waits for it."""
        return wait_for(lambda: self.all(selector), selector)[0]

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(n => n.textContent)"
        return self.execute_script(script, selector)

    def text(self, selector):
        return "".join(self.texts(selector))

    def wait_for_text(self, selector, text):
        wait_for(lambda: text in self.text(selector), f"{text!r} in {selector}")

    def press(self, *keys):
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def click_at(self, x, y):
        actions = webdriver.ActionChains(self)
        actions.w3c_actions.pointer_action.move_to_location(int(x), int(y)).click()
        actions.perform()

    def double_click(self, element):
        webdriver.ActionChains(self).double_click(element).perform()

    @contextlib.contextmanager
    def phone(self):
        size = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        try:
            yield
        finally:
            self.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def is_in_sight(self, selector, scroll=False):
        """Whether all of the element is in the window, with nothing over its middle."""
        script = """
            const node = arguments[0];
            if (arguments[1]) scrollBy(0, node.getBoundingClientRect().top - innerHeight / 2);
            const { left, right, top, bottom } = node.getBoundingClientRect();
            return left >= 0 && right <= innerWidth && top >= 0 && bottom <= innerHeight &&
                node.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2))"""
        return self.execute_script(script, self.one(selector), scroll)

    def follow_new_tab(self):
        """Closes this tab once another has opened."""
        wait_for(lambda: len(self.window_handles) == 2, "a new tab")
        self.close()
        self.switch_to.window(self.window_handles[0])

    def complaints(self):
        """Errors since the last call: of scripts, of requests and of the content policy."""
        messages = [entry["message"] for entry in self.get_log("browser")]
        return [message for message in messages if "favicon.ico" not in message]
