"""Opens reports in headless Chromium, in the light and the dark scheme: report_in_browser.py PROGRAM.

With a folder in $SCREENSHOTS, it leaves a picture of each there.
"""

import base64
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from report_cases import ReportTest, dense

from harness import Json, main

# Gives a sentence for each thing on the page that is hard to read.
FAULTS = r"""(() => {
  const faults = [], all = (selector, root = document) => [...root.querySelectorAll(selector)];
  all("details").forEach(details => details.open = true);
  const channels = color => color.match(/[\d.]+/g).map(Number);
  const behind = element => {
    const graph = element.closest("svg.graph");
    if (graph) {
      const box = element.parentNode.querySelector(":scope > .box"), fill = box && getComputedStyle(box).fill;
      return channels(fill && fill != "none" ? fill : getComputedStyle(graph.querySelector(".paper")).fill);
    }
    const [r, g, b, alpha = 1] = channels(getComputedStyle(element).backgroundColor);
    if (alpha == 1) return [r, g, b];
    return behind(element.parentElement).map((under, i) => alpha * [r, g, b][i] + (1 - alpha) * under);
  };
  const linear = c => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4;
  const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  for (const element of all("body :not(style, title), text")) {
    if (![...element.childNodes].some(node => node.nodeType == Node.TEXT_NODE && node.data.trim())) continue;
    const style = getComputedStyle(element);
    const ink = luminance(channels(element instanceof SVGElement ? style.fill : style.color));
    const paper = luminance(behind(element));
    if ((dark ? ink / paper : paper / ink) < 4.5) faults.push(`too little contrast: ${element.outerHTML}`);
  }
  const inside = (a, b) => Math.min(a.left - b.left, b.right - a.right, a.top - b.top, b.bottom - a.bottom) >= -1;
  const rectangle = element => element.getBoundingClientRect();
  for (const layer of all(".layer")) {
    const box = rectangle(layer.querySelector(".box"));
    if (!inside(rectangle(layer), box)) faults.push(`spills out of its box: ${layer.textContent}`);
  }
  for (const mark of all(".graph .layer, .graph .legend, .chart text, .chart circle, .line[d^=M], .dots")) {
    if (!inside(rectangle(mark), rectangle(mark.closest("svg")))) faults.push(`outside its picture: ${mark.outerHTML}`);
  }
  for (const edges of all(".edges")) {
    const boxes = all(":scope > .layer > .box", edges.parentNode).slice(0, 100).map(box => box.getBBox());
    const covers = ({x, y}) => box => x > box.x && x < box.x + box.width && y > box.y && y < box.y + box.height - 1;
    for (const box of boxes) {
      if (boxes.filter(covers({x: box.x + 1, y: box.y + 1})).length > 1) faults.push("two boxes overlap");
    }
    for (const edge of all("path", edges).slice(0, 100)) {
      for (let at = 0; at < edge.getTotalLength(); at += 5) {
        if (boxes.some(covers(edge.getPointAtLength(at)))) faults.push(`crosses a box: ${edge.outerHTML}`);
      }
    }
  }
  if (document.body && document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  if (all("script, img:not(.masks *), iframe, a, link, parsererror").length) faults.push("a name is an element");
  if (all("img").some(picture => picture.naturalWidth == 0)) faults.push("a picture is broken");
  for (const chart of all(".chart")) {
    const labels = all("text", chart).map(rectangle);
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 3 && b.top < a.bottom - 3;
    if (labels.some(a => labels.some(b => a != b && meet(a, b)))) faults.push(`labels overlap: ${chart.textContent}`);
  }
  if (all(".layer").length == 0) faults.push("there is no graph");
  all("details").forEach(details => details.open = false);
  return faults.slice(0, 5);
})()"""


class Browser:
    """One tab, driven by the DevTools protocol over pipes. It can reach no host."""

    def __init__(self) -> None:
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        flags = ["--headless", "--remote-debugging-pipe", "--disable-gpu", f"--user-data-dir={self.profile.name}"]
        flags += ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
        # Chromium's sandbox does not work for root.
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.unread, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Network", "Log":
            self.call(f"{domain}.enable")

    def receive(self) -> Json:
        while b"\0" not in self.unread:
            piece = self.process.stdout.read1()
            if not piece:
                raise RuntimeError("Chromium has ended, or is not installed.")
            self.unread += piece
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method: str, **params: Any) -> Json:
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        self.process.stdin.flush()
        while "id" not in (answer := self.receive()):
            pass
        if "error" in answer or "exceptionDetails" in answer["result"]:
            raise RuntimeError(answer)
        return answer["result"]

    def seen(self, method: str) -> list[Json]:
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path: Path, scheme: str, width: int) -> None:
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def screenshot(self) -> bytes:
        page = self.call("Page.getLayoutMetrics")["cssContentSize"]
        clip = page | {"height": min(page["height"], 4000), "scale": 1}
        return base64.b64decode(self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()
        self.profile.cleanup()


class InBrowser(ReportTest):
    @classmethod
    def setUpClass(cls) -> None:
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def check(self, path: Path) -> None:
        for scheme, width in ("light", 1200), ("dark", 1200), ("light", 400):
            self.browser.open(path, scheme, width)
            faults = self.browser.call("Runtime.evaluate", expression=FAULTS, returnByValue=True)["result"]["value"]
            if folder := os.environ.get("SCREENSHOTS"):
                Path(folder, f"{self._testMethodName}-{scheme}-{width}.png").write_bytes(self.browser.screenshot())
            self.assertEqual(faults, [], f"{scheme}, {width} pixels wide")
            requests = [each["request"]["url"] for each in self.browser.seen("Network.requestWillBeSent")]
            self.assertEqual([url for url in requests if not url.startswith("data:")], [path.as_uri()])
            self.assertEqual(self.browser.seen("Log.entryAdded"), [])

    def test_nested_and_shared(self) -> None:
        self.check(self.nested_and_shared())

    def test_markup_in_names(self) -> None:
        self.check(self.markup_in_names())

    def test_named_classes(self) -> None:
        self.check(self.named_classes())

    def test_thousand_classes(self) -> None:
        self.check(self.thousand_classes())

    def test_not_finite(self) -> None:
        self.check(self.not_finite())

    def test_regression(self) -> None:
        self.check(self.regression())

    def test_daily_forecasts(self) -> None:
        self.check(self.forecasts([1, 3, 7]))

    def test_hourly_forecasts(self) -> None:
        self.check(self.forecasts([2], hours=1))

    def test_segmenter(self) -> None:
        self.check(self.segmenter())

    def test_many_epochs(self) -> None:
        self.check(self.train(self.config([dense(3, activation="softmax")], fit={"epochs": 700})))

    def test_2000_layers_and_one_epoch(self) -> None:
        self.check(self.train(self.deep_config(500)))

    def test_plots_of_random_graphs(self) -> None:
        for size in 5, 40:
            names = ["input", *(f"layer_{'x' * (i % 9)}{i}" for i in range(size))]
            reads = [self.random.choice(names[max(0, i - 8) : i], 2).tolist() for i in range(1, size + 1)]
            layers = [{"Add": {"name": name, "inputs": read}} for name, read in zip(names[1:], reads, strict=True)]
            unread = [name for name in names[1:] if not any(name in read for read in reads)]
            self.lamina(
                "summary", self.config(layers, model={"outputs": unread}, compile={"loss": "mse"}), "--plot", "net.svg"
            )
            self.check(self.folder / "net.svg")


if __name__ == "__main__":
    main()
