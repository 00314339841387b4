"""The demo page in Chromium, on a narrow phone."""

import json

import nanopy
import pytest
from playwright.sync_api import expect

from tests.nano.facts import EASY, GENESIS, GENESIS_KEY, IMPOSSIBLE, ROOT_A, ROOT_B, WORK_A, WORK_B, solves
from tests.nano.pasted import BLOCK, BLOCK_INFO

expect.set_options(timeout=60_000)


class Demo:
    def __init__(self, page):
        self.page = page
        self.hash, self.work = page.get_by_label("Previous hash"), page.get_by_label("Work", exact=True)
        self.threshold = page.get_by_label("Threshold in hex")
        self.go, self.copy = page.locator("#go"), page.get_by_role("button", name="Copy")
        self.status, self.verdict = page.get_by_role("status"), page.locator("#verdict")

    def choose(self, name):
        self.page.get_by_role("radio", name=name).first.check()

    def aim_at(self, threshold):
        self.choose("Custom")
        self.threshold.fill(threshold)

    def paste(self, text):
        self.page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
        self.page.keyboard.press("ControlOrMeta+v")


@pytest.fixture
def demo(page, site):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(reduced_motion="reduce")
    page.goto(site)
    demo = Demo(page)
    expect(demo.status).to_have_text("Ready")
    yield demo
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_found_work_goes_with_its_hash(demo):
    demo.choose("Warm-up")
    demo.go.click()
    expect(demo.status).to_have_text("Found")
    assert solves(demo.hash.input_value(), demo.work.input_value(), "fffff00000000000")
    demo.copy.click()
    expect(demo.page.locator("#copy")).to_have_text("Copied")
    assert demo.page.evaluate("navigator.clipboard.readText()") == demo.work.input_value()

    demo.hash.fill(ROOT_A)
    expect(demo.work).to_have_value("")
    expect(demo.verdict).to_be_empty()
    expect(demo.status).to_have_text("Ready")
    expect(demo.page.locator("#copy")).to_be_hidden()


def test_the_verdict_follows_the_hash_the_threshold_and_the_network(demo):
    demo.work.fill(f'"{WORK_A}"')
    expect(demo.verdict).to_contain_text("give the hash")
    for change, words in [
        (lambda: demo.hash.fill(ROOT_A), "difficulty. It is enough for a Nano receive"),
        (lambda: demo.choose("Receive"), "Valid: enough for a Nano receive or any Banano block"),
        (lambda: demo.aim_at("ffffffd21c3933f5"), "Not valid"),
        (lambda: demo.aim_at("ffffffd21c3933f4"), "Valid"),
        (lambda: demo.choose("Send"), "Not valid"),
        (lambda: demo.choose("Banano"), "Valid: enough for any Banano block"),
        (lambda: demo.hash.fill(ROOT_B), "difficulty. It is too low for any Banano"),
        (lambda: demo.aim_at("0" * 16), "Meets this difficulty, but is too low"),
        (lambda: demo.work.fill("<b>"), "Work is not hex"),
    ]:
        change()
        expect(demo.verdict).to_contain_text(words)
        assert (demo.page.get_attribute("#result", "data-verdict") == "valid") is words.startswith("Valid")
        assert demo.copy.is_visible() is words.startswith(("Valid", "Meets"))


def test_a_pasted_reply_brings_its_root_its_work_and_its_network(demo):
    demo.hash.fill(json.dumps(BLOCK_INFO, indent=4))
    expect(demo.verdict).to_have_text("Valid: enough for any Nano block.")
    expect(demo.work).to_have_value(WORK_B)
    expect(demo.hash).to_have_accessible_description(f"Its root is {ROOT_B}.")

    account = nanopy.Network(prefix="ban_").from_pk(GENESIS_KEY)
    demo.hash.fill(json.dumps(BLOCK | {"account": account, "previous": ROOT_A, "work": WORK_A}))
    expect(demo.verdict).to_have_text("Valid: enough for any Banano block.")


def test_a_mistake_is_named_beside_its_field_and_starts_no_search(demo):
    for text, cause in [
        ("<b>oops</b>", 'contains "<"'),
        (GENESIS[:-1] + "1", "checksum"),
        ("0" * 64, "zeros"),
    ]:
        demo.hash.fill(text)
        demo.go.click()
        expect(demo.page.locator("#hash-note")).to_contain_text(cause)
        expect(demo.hash).to_be_focused()
    demo.hash.fill(ROOT_A)
    demo.aim_at("fffffff8")
    demo.go.click()
    expect(demo.threshold).to_have_accessible_description("A threshold must be 16 hex digits, not 8.")
    expect(demo.threshold).to_be_focused()
    expect(demo.work).to_have_value("")


def test_a_paste_replaces_a_whole_hash_and_completes_half_of_one(demo):
    demo.page.get_by_role("button", name="Random").click()
    demo.hash.click()
    demo.paste(ROOT_A)
    expect(demo.hash).to_have_value(ROOT_A)
    demo.hash.fill(ROOT_B[:20])
    demo.paste(ROOT_B[20:])
    expect(demo.hash).to_have_value(ROOT_B)


def test_back_keeps_the_form(demo, site):
    demo.hash.fill(ROOT_A)
    demo.aim_at(EASY)
    demo.work.fill(WORK_A)
    demo.page.goto(f"{site}/blank")
    demo.page.go_back()
    expect(demo.verdict).to_contain_text("Valid")
    expect(demo.hash).to_have_value(ROOT_A)
    expect(demo.threshold).to_be_visible()
    expect(demo.threshold).to_have_value(EASY)


def test_a_double_click_searches_and_a_click_or_an_edit_cancels(demo):
    demo.aim_at(IMPOSSIBLE)
    for cancel in demo.go.click, lambda: demo.hash.fill(ROOT_A):
        demo.go.dblclick(delay=30)
        expect(demo.status).to_contain_text("Searching: WebAssembly")
        assert float(demo.page.inner_text("#rate").replace(",", "")) > 0
        cancel()
        expect(demo.status).to_have_text("Cancelled")
        assert demo.page.inner_text("#rate") == "0"


def test_by_keyboard_alone(demo):
    def press(*keys):
        for key in keys:
            demo.page.keyboard.press(key)

    press("Tab", "Tab")
    demo.paste(GENESIS)
    press("Tab", "Tab", "ArrowDown", "Tab")
    demo.paste(IMPOSSIBLE)
    press("Enter", "Enter")
    expect(demo.status).to_contain_text("Searching")
    press("Escape")
    expect(demo.status).to_have_text("Cancelled")
    expect(demo.threshold).to_be_focused()
    demo.paste(EASY)
    press("Enter")
    expect(demo.status).to_have_text("Found")
    assert solves(GENESIS_KEY, demo.work.input_value(), EASY)
    press("Tab", "Tab", "Tab")
    expect(demo.copy).to_be_focused()


def test_forced_colours_show_the_selection(demo):
    demo.page.emulate_media(forced_colors="active")
    script = "(labels) => labels.map((label) => getComputedStyle(label).color)"
    chosen, *others = demo.page.locator("#apis label").evaluate_all(script)
    assert chosen not in others
