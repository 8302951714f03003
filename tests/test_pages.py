"""The report and the server's pages in Chromium, with markup in a label and in texts."""

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import program, sacin_server

LABEL = "<b>$x$</b>"


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    """It may ask for nothing from elsewhere, and no script of its may fail."""
    page, faults = browser.new_page(), []
    local = ("http://127.0.0.1:", "file:", "data:")
    page.on("request", lambda r: r.url.startswith(local) or faults.append(r.url))
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    assert faults == []


def test_the_report(page, finished_run):
    page.goto((finished_run / "report.html").as_uri())
    assert page.locator("#classes tbody th").all_inner_texts() == ["007", LABEL, "NA"]
    expect(page.locator("#routes")).to_contain_text("paper, exit")
    assert page.locator("b").count() == 0
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 6
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_root_page_and_the_docs(page, finished_run, classifier, tmp_path):
    text = "bold markup tag <img src=x onerror=fail()> </textarea>"
    with sacin_server(finished_run / "model", tmp_path, SACIN_API_KEY="right") as (address, _):
        page.goto(address)
        for key, problem in [("wrong", "That key is wrong."), ("right", "")]:
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Unlock").click()
            expect(page.get_by_role("alert", include_hidden=True)).to_have_text(problem)
        page.get_by_role("textbox", name="text").fill(text)
        page.get_by_role("button", name="Classify").click()
        expect(page.locator("#label")).to_have_text(LABEL)
        (expected,) = classifier.predict([text], explain=True)
        assert page.locator("#steps tr").count() == len(expected.steps)
        assert page.locator("b, img").count() == 0

        page.get_by_role("link", name="The API").click()
        expect(page.get_by_text("/predict", exact=True)).to_be_visible()
