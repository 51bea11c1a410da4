"""The page in Chromium, from a file with nothing beside it."""

import browser
import pytest
from matrices import cell, devcompat, finding, not_run, save, target
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from pytest_devcompat.matrix.records import FINDING_VERDICTS

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "</script><img src=x onerror=\"document.title='hit'\"><b>bold</b>"
SCRIPT = f"import paddle\n\n\n# {MARKUP} \u7b97\n\n\nprint(1)\n"
FAULT = finding(message=f"stride trouble {MARKUP}", condition=f"when rank >= 3 {MARKUP}", workarounds=["use float64"])
FILLERS = [f"z{number:03}" for number in range(300)]


@pytest.fixture(scope="module")
def driver(needs_chromium):
    with browser.start() as driver:
        yield driver


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    shared = [
        *(cell(finding(verdict), op="each", variant=verdict) for verdict in FINDING_VERDICTS),
        *(cell(op="each", variant="pass"), not_run(op="each", variant="not-run")),
        *(cell(op=op) for op in (*FILLERS, MARKUP)),
    ]
    targets = [
        target(cell(), cell(dtype="float16"), *shared, version="3.0.0"),
        target(cell(FAULT), cell(dtype="float16"), *shared, flags={MARKUP: MARKUP}),
        target(cell(), cell(finding("unsupported"), dtype="float16"), framework="mindspore", device="npu:0"),
    ]
    matrix = save(tmp_path_factory.mktemp("run"), *targets, script=SCRIPT, problems=[MARKUP])
    page = tmp_path_factory.mktemp("alone") / "page.html"
    assert devcompat("report", matrix, "-o", page).status == 0
    return page


@pytest.fixture
def page(driver, path):
    browser.visit(driver, path)
    yield driver
    assert driver.title == "Device compatibility"
    assert not driver.find_elements(By.TAG_NAME, "img")
    assert driver.get_log("browser") == []
    assert driver.execute_script("return performance.getEntriesByType('resource').length") == 0


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def choose(page, name, value):
    Select(page.find_element(By.NAME, name)).select_by_value(value)


def test_search_finds_ops_and_messages(page):
    assert texts(page, "tr.op th")[:3] == [MARKUP, "each", "softmax"]
    page.find_element(By.NAME, "search").send_keys("TROUBLE float32")
    assert texts(page, "tr.op th") == ["softmax"]
    assert texts(page, "tr.row td") == ["\u2713 pass", "\u2713 pass", "\u2260 wrong"]
    page.find_element(By.NAME, "search").send_keys(" nowhere")
    assert texts(page, "#status") == ["No cell matches."]


def test_filters_combine_and_survive_a_reload(page):
    choose(page, "verdict", "unsupported")
    assert texts(page, "tr.op th") == ["each", "softmax"]
    choose(page, "device", "npu")
    page.refresh()
    browser.until(page, lambda: texts(page, "tr.op th") == ["softmax"])
    assert texts(page, "tr.row > *") == ["any_axis \u00b7 float16 \u00b7 eager \u00b7 forward", "\u2205 unsupported"]


def test_differences_only(page):
    page.find_element(By.NAME, "differences").click()
    assert texts(page, "tr.row > *") == [
        "any_axis \u00b7 float32 \u00b7 eager \u00b7 forward",
        "",
        "\u2713 pass",
        "\u2260 wrong",
    ]


def test_each_verdict_has_a_sign_and_a_word_of_its_own(page):
    page.find_element(By.XPATH, "//tr[@class='op']//button[text()='each']").click()
    signs, words = zip(*(text.split() for text in texts(page, "tr.row td:last-child")), strict=True)
    assert (len(set(signs)), set(words)) == (10, {*FINDING_VERDICTS, "pass", "not-run"})


def test_a_click_leads_to_the_condition_the_error_the_workaround_and_the_script(page, tmp_path):
    page.find_element(By.NAME, "search").send_keys("softmax")
    page.find_element(By.CSS_SELECTOR, "tr.op td.wrong button").click()
    browser.until(page, lambda: texts(page, "dialog[open]"))
    facts = dict(zip(texts(page, "dialog dt"), texts(page, "dialog dd"), strict=True))
    assert (facts["Condition"], facts["Error"]) == (FAULT["condition"], FAULT["message"])
    assert facts["Workaround"].startswith("use float64")
    assert texts(page, "dialog pre") == [SCRIPT]
    page.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.find_element(By.CSS_SELECTOR, "dialog summary").click()
    page.find_element(By.LINK_TEXT, "Download").click()
    saved = tmp_path / "paddle_0123456789.py"
    browser.until(page, lambda: saved.exists() and saved.read_text("utf-8") == SCRIPT)


def test_scrolling_reaches_the_last_op(page):
    def scrolled_to_the_end():
        page.execute_script("document.getElementById('scroller').scrollTop = 1e6")
        return texts(page, "tr.op th")[3:] == FILLERS

    assert len(texts(page, "tr.op")) < len(FILLERS)
    browser.until(page, scrolled_to_the_end)


def test_the_history_tells_what_a_release_broke(page):
    assert texts(page, "#history summary") == ["paddle 3.0.0 on cpu \u2192 paddle 3.3.1 on cpu: 1 regressed"]


def test_on_a_phone_only_the_grid_scrolls_sideways(page, path):
    browser.visit(page, path, width=360, filters="search=softmax")
    assert page.execute_script("return document.documentElement.scrollWidth") == 360
    page.find_element(By.CSS_SELECTOR, "tr.op td.wrong button").click()
    browser.until(page, lambda: texts(page, "dialog[open]"))
    assert page.execute_script("const d = document.querySelector('dialog'); return d.scrollWidth <= d.clientWidth")


def test_the_page_tells_a_bad_card_from_a_bad_kernel(driver, tmp_path):
    bad_kernel = finding(other_card={"device": "npu:1", "result": "same"})
    bad_card = finding(other_card={"device": "npu:1", "result": "passes"})
    cells = [cell(bad_kernel, ran_on="npu:2"), cell(bad_card, dtype="float64")]
    assert devcompat("report", save(tmp_path, target(*cells, device="npu:0"))).status == 0
    browser.visit(driver, tmp_path / "matrix.html")
    assert texts(driver, "#suspects p") == [
        "Suspect card: paddle 3.3.1 on npu:0 fails cases that are right on npu:1 (1 cell of softmax)"
    ]
    driver.find_element(By.CSS_SELECTOR, "tr.op td.wrong button").click()
    browser.until(driver, lambda: texts(driver, "dialog[open]"))
    facts = zip(texts(driver, "dialog dt"), texts(driver, "dialog dd"), strict=True)
    assert [(name, value) for name, value in facts if name in ("Computed on", "Another card")] == [
        ("Computed on", "npu:2"),
        ("Another card", "npu:1 fails too"),
        ("Another card", "fine on npu:1, so the card is the likely cause"),
    ]
