import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from c3.report.page import render_report
from c3.verifiers.base import Verdict, VerifierSpec
from support.saved_run import answer_tree, duo_tree, save_run, steps, tool_tree

MARKUP = """</div></script><script>window.ran = 1</script><img src="x.png" onerror="window.ran = 1">{{ 7 * 7 }} &lt;"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        # Chromium looks up its maker's hosts at start unless no name resolves. Its sandbox cannot run as root.
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens the report of some runs, and fails the test if the page logs an error or asks for another file."""
    pages, events = [], []
    path = tmp_path / "report.html"

    def open_page(*folders, **options):
        path.write_text(render_report(folders), encoding="utf-8")
        pages.append(page := browser.new_page(**options))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert events == []


def test_markup_from_a_model_or_a_data_file_stays_text(tmp_path, open_report):
    verdict = Verdict(0.0, "incorrect", MARKUP, {"strict": [True, False], "tests": [MARKUP]})
    tree = duo_tree(text=MARKUP, question=MARKUP, verdicts=[verdict, Verdict.error(MARKUP)], instruction=MARKUP)
    metrics = steps(3, **{MARKUP: lambda step: step})
    folder = save_run(tmp_path / '<img src="y">', metrics, {1: [tree]}, config={MARKUP: MARKUP})
    # With the page's own policy off, only the escaping stands between the markup and the browser.
    page = open_report(folder, bypass_csp=True)

    assert page.evaluate("window.ran") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert page.locator(".node.incorrect .text").first.inner_text() == MARKUP
    assert page.locator(".node.question .text").inner_text() == MARKUP


def test_a_tree_is_drawn_with_children_beside_their_parent_and_their_credits(tmp_path, open_report):
    page = open_report(save_run(tmp_path / "run", steps(3), {1: [duo_tree()]}))
    plans = page.locator(".drawing > ul > li")

    assert plans.locator("> .node .credit").all_inner_texts() == ["credit +1.00", "credit -1.00"]
    assert plans.last.locator("ul .text").all_inner_texts() == ["answer 1.4", "answer 1.5"]
    assert "mean reward 0.75" in plans.first.locator("> .node").inner_text()
    parent, child = (plans.last.locator(".node").nth(index).bounding_box() for index in (0, 1))
    assert child["x"] > parent["x"] + parent["width"] and child["y"] == parent["y"]


def test_turns_run_down_the_page_with_their_calls_results_and_ends(tmp_path, open_report):
    page = open_report(save_run(tmp_path / "run", steps(3), {1: [tool_tree(MARKUP)]}), bypass_csp=True)
    nodes = page.locator(".drawing ul .node")
    first, second, answer, retry = (nodes.nth(index).bounding_box() for index in range(4))

    assert second["x"] == first["x"] and second["y"] > first["y"] + first["height"]
    assert answer["x"] == retry["x"] > second["x"] + second["width"] and answer["y"] == second["y"]
    assert "step reward 0.25" in nodes.first.inner_text() and "mean reward 0.5" in nodes.nth(1).inner_text()
    assert page.locator(".call .status").all_inner_texts() == ["ok", "bad call", "bad call", "not run"]
    assert page.locator(".call .text").all_inner_texts()[:2] == ["Ready.", MARKUP]
    assert "turn 5" in nodes.last.inner_text() and page.locator(".end").inner_text() == "ended by max_turns"
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_rollouts_are_filtered_by_step_verdict_and_text(tmp_path, open_report):
    late = [duo_tree(1, question="sea"), duo_tree(2, question="sky", verdicts=[Verdict(0.0, "timeout")])]
    page = open_report(save_run(tmp_path / "run", steps(9), {1: [duo_tree(question="early")], 9: late}))
    shown = page.locator(".prompt:visible")

    assert shown.all_inner_texts() == ["sky", "sea"]
    page.select_option("#status", "timeout")
    assert shown.all_inner_texts() == ["sky"]
    page.select_option("#status", "")
    page.fill("#search", "ANSWER 1.3")
    assert shown.all_inner_texts() == ["sea"]
    page.select_option("#shelf", "training, step 1")
    assert shown.all_inner_texts() == ["early"]


def test_a_rollout_shows_gold_answer_and_parts_and_is_found_by_source_reward_and_thinking(tmp_path, open_report):
    right = Verdict(1.25, "correct", info={"answer": MARKUP, "rewards": {"math": 1.0, "format": 0.5}})
    specs = ("math", VerifierSpec("format", weight=0.5))
    trees = [
        answer_tree(1, [right, Verdict(0.0, "incorrect")], "Two pairs.</think>Four.", specs=specs, answer="x #### 4"),
        answer_tree(2, [Verdict(0.5, "incorrect")], answer="7", data_source="it's hard"),
        answer_tree(3, [Verdict.error("down")], source="other"),
    ]
    page = open_report(save_run(tmp_path / "run", steps(3), {1: trees}), bypass_csp=True)
    shown, first = page.locator(".prompt:visible"), page.locator(".tree", has_text="Question 1")
    first.locator("> summary").click()

    assert first.locator(".fact code").all_inner_texts() == ["4", MARKUP]
    assert first.locator(".part").all_inner_texts() == ["math 1", "format 0.5 × 0.5"]
    assert first.locator("ul .text:visible").all_inner_texts() == ["Four.", "Four."]
    page.fill("#search", "two PAIRS")
    assert shown.all_inner_texts() == ["Question 1"] and first.locator(".thinking .text").first.is_visible()
    page.fill("#search", "")
    page.fill("#most", "0.5")
    assert shown.all_inner_texts() == ["Question 1", "Question 2"] and first.locator(".faded.correct").count() == 1
    page.select_option("#status", "correct")
    assert shown.count() == 0 and page.locator("#nothing").is_visible()
    page.select_option("#status", "")
    page.select_option("#source", "it's hard")
    assert shown.all_inner_texts() == ["Question 2"]


def test_a_changed_question_shows_both_answers_as_text_even_on_a_phone(tmp_path, open_report):
    evaluations = {
        step: [answer_tree(1, [Verdict(reward, status, info={"answer": MARKUP})], MARKUP, MARKUP, MARKUP)]
        for step, reward, status in ((0, 0.0, "incorrect"), (3, 1.0, "correct"))
    }
    folder = save_run(tmp_path / "run", steps(3), evaluations=evaluations)
    page = open_report(folder, bypass_csp=True, viewport={"width": 390, "height": 800})
    page.click(".changed > summary")

    assert page.locator(".sides .status").all_inner_texts() == ["incorrect", "correct"]
    assert page.locator(".sides .text").all_inner_texts() == [MARKUP] * 3
    assert page.evaluate("window.ran") is None and page.evaluate("document.documentElement.scrollWidth") == 390


def test_runs_lie_side_by_side_even_on_a_phone(tmp_path, open_report):
    slow = save_run(tmp_path / "slow", steps(5), {1: [duo_tree()]}, config={"lr": 1e-6})
    fast = save_run(tmp_path / "fast", steps(40, truncated_rate=lambda step: 0.5), config={"lr": 1e-4})
    page = open_report(slow, fast, viewport={"width": 390, "height": 800})

    assert page.locator("figure", has_text="Training reward").locator("polyline.line").count() == 2
    assert page.locator("#differences tr").nth(1).inner_text().split() == ["lr", "1e-06", "0.0001"]
    assert page.locator(".finding").inner_text().startswith("fastTruncation")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
