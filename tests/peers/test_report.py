"""Reports in Chromium, opened from their files."""

import json
import shutil

import pytest
from selenium import webdriver
from small_runs import CLASSES, FILE, RUNS, lockstep, small_runs

BROWSER, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(
    not (BROWSER and DRIVER), reason="needs Debian's chromium and chromium-driver"
)

FLAGS = [
    "--headless=new",
    "--no-sandbox",  # The sandbox refuses to run as root.
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
SECTIONS = {
    "training",
    "evaluation",
    "errors",
    "predictions",
    "samples",
    "time",
    "scales",
    "recipe",
}
PAGES = {
    "classify": SECTIONS | {"classes"},
    "reid": SECTIONS,
    "detect": SECTIONS | {"classes"},
    "text": SECTIONS,
    "pruned": {"evaluation", "errors", "classes", "predictions", "scales", "recipe"},
    "eval": {"evaluation", "errors", "classes", "recipe"},
    "overlay": SECTIONS | {"classes", "differences"},
}

SURVEY = """
const all = selector => [...document.querySelectorAll(selector)];
all('details').forEach(details => details.open = true);
const cut = element => {
  const own = element.getBoundingClientRect();
  const card = element.closest('.card').getBoundingClientRect();
  return own.left < card.left || own.right > card.right;
};
return {
  sections: all('section').map(section => section.id),
  text: document.body.innerText,
  intruders: all('script, marquee, u, em, [onerror], img:not([src^="data:"])').length,
  broken_images: all('img').filter(image => image.naturalWidth == 0).length,
  cut_labels: all('text').filter(cut).map(label => label.textContent),
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
};
"""


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    for flag in FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER))


@pytest.fixture(scope="module")
def browser():
    with start_browser() as driver:
        yield driver


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder, out = small_runs(tmp_path_factory), tmp_path_factory.mktemp("reports")
    runs = {name: folder / run for name, run in (RUNS | {"pruned": "pruned"}).items()}
    lockstep("report", *runs.values(), "--out", out / "overlay.html")
    lockstep("report", folder / "detect/eval.h5", "--out", out / "eval.html")
    written = {name: run / "report.html" for name, run in runs.items()}
    return written | {name: out / f"{name}.html" for name in ("overlay", "eval")}


def visit(browser, file, width):
    """What the page shows, what the console says, and the other files that the page asks for."""
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(file.as_uri())
    survey = browser.execute_script(SURVEY)
    events = [json.loads(line["message"])["message"] for line in browser.get_log("performance")]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    urls = [one["request"]["url"] for one in sent if one["documentURL"].startswith("file:")]
    assert urls, "the page itself is a request"
    requests = [url for url in urls[1:] if not url.startswith("data:")]
    return survey, browser.get_log("browser"), requests


@pytest.mark.parametrize("name", PAGES)
def test_a_report_is_whole_and_quiet_and_names_stay_text(browser, pages, name):
    for width in (1280, 360):
        survey, console, requests = visit(browser, pages[name], width)
        assert (console, requests) == ([], [])
        assert set(survey["sections"]) == PAGES[name]
        assert survey["intruders"] == survey["broken_images"] == survey["overflow"] == 0
        assert survey["cut_labels"] == []
    names = [run for task, run in RUNS.items() if name in (task, "overlay")]
    names += CLASSES if "classes" in PAGES[name] else []
    names += [FILE] if name in ("detect", "text", "pruned", "overlay") else []
    assert [text for text in names if text not in survey["text"]] == []


def test_the_browser_would_notice(browser, tmp_path):
    (tmp_path / "bad.html").write_text('<img src="absent.png"><p style="width:200vw"><em>a')
    survey, console, requests = visit(browser, tmp_path / "bad.html", 360)
    assert console
    assert requests == [(tmp_path / "absent.png").as_uri()]
    assert min(survey["intruders"], survey["broken_images"], survey["overflow"]) > 0
