"""The chat page in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from bench.product import Server, malbeot, write_dialogues

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    corpus = write_dialogues(
        folder / "logs.jsonl", [[MARKUP, f"이건 {MARKUP} 예요"], ["안녕", "안녕하세요, 반가워요!"]]
    )
    malbeot("index", corpus, "--public", "--out", folder / "index")
    with Server("--index", folder / "index", "--explain", "--api-key", "secret") as running:
        yield running


@pytest.fixture
def page(server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, troubles = browser.new_page(viewport={"width": 360, "height": 640}), []
        page.on("dialog", troubles.append)
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url.startswith(server.url) or troubles.append(request))
        page.goto(server.url)
        page.fill("#key", "secret")
        page.press("#key", "Enter")
        expect(page.locator("#unlock")).to_be_hidden()
        yield page
        assert not troubles


def test_markup_stays_text_as_a_message_and_as_a_reference(page):
    page.fill("#message", MARKUP)
    page.press("#message", "Enter")
    expect(page.locator(".reference")).to_contain_text(MARKUP)
    expect(page.locator(".user")).to_have_text(MARKUP)
    expect(page.locator(".facts")).to_contain_text("생성 · 점수 1.00")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_enter_during_hangul_composition_sends_once(page):
    keyboard = page.context.new_cdp_session(page)
    page.fill("#message", "안")
    keyboard.send("Input.imeSetComposition", {"text": "녕", "selectionStart": 1, "selectionEnd": 1})
    keyboard.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229}
    )
    expect(page.locator(".user")).to_have_count(0)
    keyboard.send("Input.insertText", {"text": "녕"})
    page.keyboard.press("Enter")
    expect(page.locator(".facts")).to_have_count(1)
    expect(page.locator(".text")).to_have_text(["안녕", "안녕하세요, 반가워요!"])
    expect(page.locator("#message")).to_have_value("")


def test_a_suggestion_is_a_button_that_asks_its_question(tmp_path):
    row = "<b>토요일</b>에도 영업하나요?"
    (tmp_path / "faq.csv").write_text(f"질문,답변\n{row},엽니다.\n배송비는 얼마인가요?,무료입니다.\n")
    malbeot("index", "--faq", tmp_path / "faq.csv", "--out", tmp_path / "faq")
    with Server("--index", tmp_path / "faq") as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(server.url)
        page.fill("#message", "일요일에도 영업하나요?")
        page.press("#message", "Enter")
        page.get_by_role("button", name=row).click()
        expect(page.locator(".agent .text")).to_have_text(["혹시 이 중에 찾으시는 질문이 있나요?", "엽니다."])
        page.fill("#message", "배송비 얼마야")
        page.press("#message", "Enter")
        expect(page.locator(".question")).to_have_text("Q. 배송비는 얼마인가요?")
