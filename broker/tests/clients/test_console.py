"""The console, in headless Chromium. With WEIRLOG_SCREENSHOTS=DIR, each page is saved there."""

import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from harness.cluster import Cluster
from harness.drivers import Driver
from harness.security import PASSWORD, add_user
from harness.traffic import flowing
from harness.waiting import PATIENCE_S
from reference.weirlog import BRISK

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
MOVING = re.compile(r"[1-9][\d,.]*/s")


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return BRISK


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser: Browser, cluster: Cluster) -> Iterator[Page]:
    """At the first node's console, which must load nothing from elsewhere, and throw nothing."""
    home, troubles = f"http://{cluster.nodes[0].http}/", []
    with browser.new_context(base_url=home, viewport={"width": 1180, "height": 640}) as context:
        page = context.new_page()
        page.on("request", lambda it: None if it.url.startswith(home) else troubles.append(it.url))
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("console", lambda line: troubles.append(line.text))
        yield page
    assert [each for each in troubles if "status of 404" not in each] == []


def photograph(page: Page, name: str) -> None:
    if folder := os.environ.get("WEIRLOG_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def test_each_page_shows_a_cluster_at_work(cluster: Cluster, page: Page) -> None:
    with flowing(cluster, {}):
        page.goto("/")
        expect(page.get_by_role("row", name="voter")).to_have_count(3)
        expect(page.get_by_role("row", name="by_customer.wasm")).to_contain_text(MOVING)
        photograph(page, "cluster")

        page.get_by_role("link", name="orders", exact=True).click()
        stages = ["Received", "dead_letter", "dedup", "partitioner", "Stored"]
        expect(page.locator(".stage h3")).to_have_text(stages)
        expect(page.locator(".stage .figure")).to_have_text([MOVING] * len(stages))
        expect(page.locator(".stage", has_text="Duplicates").locator("dd").first).to_have_text(
            MOVING
        )
        expect(page.locator(".replica.good")).to_have_count(12)
        photograph(page, "pipeline")

        cluster.weirlog("consume", "orders", "--from-beginning", "--group", "billing")
        page.get_by_role("link", name="Records").click()
        page.get_by_label("Partition").fill("3")
        page.get_by_label("Offset").fill("0")
        page.get_by_role("button", name="Show").click()
        expect(page.get_by_role("row", name='"customer": "acme"')).to_have_count(25)
        first = page.locator("tbody td").first.inner_text()
        photograph(page, "records")
        page.get_by_role("link", name="Later").click()
        expect(page.locator("tbody td").first).not_to_have_text(first)

        page.get_by_role("link", name="Dead letters").click()
        expect(page.get_by_role("row", name="field /customer is missing")).to_be_visible()
        photograph(page, "dead-letters")
        page.get_by_role("link", name="Show").click()
        expect(page.locator("h1")).to_have_text("orders.dlq")
        expect(page.locator("tbody tr").first).to_contain_text("field /customer is missing")

        page.get_by_role("link", name="Groups").click()
        expect(page.locator("section", has_text="billing")).to_contain_text(
            re.compile("lag of [1-9]")
        )
        photograph(page, "groups")

    cluster.weirlog("apply", "--force", cluster.save("plain.toml", "[topics.orders]"))
    cluster.weirlog("pipeline", "rollback", "orders", "--force")
    page.goto("/#/topics/orders/versions")
    expect(page.locator("tbody tr")).to_contain_text(["rollback to 1", "none", "builtin:guid"])
    photograph(page, "versions")

    cluster.nodes[2].kill()
    page.goto("/#/topics/orders")
    expect(page.get_by_text("3 out of sync")).to_have_count(4)
    page.goto("/#/")
    expect(page.get_by_role("row", name="fenced")).to_have_count(1)
    photograph(page, "degraded")
    page.goto("/#/topics/absent")
    expect(page.get_by_role("alert")).to_have_text('topic "absent" does not exist')


def test_markup_in_a_record_a_reason_or_a_client_id_stays_text(
    cluster: Cluster, drivers: dict[str, Driver], page: Page
) -> None:
    def check(route: str, count: int) -> None:
        page.goto(f"/#/{route}")
        expect(page.get_by_text(MARKUP)).to_have_count(count)
        expect(page.locator("main img, main b")).to_have_count(0)
        expect(page).to_have_title("Weirlog")

    stage = "plugin = 'builtin:json-required'\nconfig.pointers = ['/id']"
    cluster.apply(f"[topics.t.dead_letter]\n{stage}")
    value = json.dumps({"id": 1})[:-1] + ', "note": "\u009b\u202e"}'
    record = {"key": MARKUP, "headers": [[MARKUP, MARKUP]], "value": value}
    lines = [json.dumps(record), json.dumps({"value": MARKUP})]
    cluster.weirlog("produce", "t", "--records", stdin="\n".join(lines).encode())
    cluster.weirlog("dlq", "send", "t", "--partition", "0", "--offset", "0", "--reason", MARKUP)
    cluster.settled_tally("t")

    check("topics/t/records", 3)
    expect(page.get_by_text(r"\u009b\u202e")).to_be_visible()
    check("topics/t.dlq/records", 5)
    check("topics/t/dead-letters", 1)
    with drivers["confluent-kafka"].member("t", "g", {"client.id": f"{MARKUP}\x1b[2J"}):
        check("groups", 1)
        photograph(page, "markup")
        shown = cluster.weirlog("group", "describe", "g").decode()
    assert MARKUP in shown
    assert "\x1b" not in shown


def test_a_page_of_another_origin_gets_nothing(cluster: Cluster, browser: Browser) -> None:
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    target = f"http://{cluster.nodes[0].http}"
    attempt = "([url, mode]) => fetch(url, {mode}).then(() => 'read', () => 'refused')"
    with HTTPServer(("127.0.0.1", 0), Blank) as other, browser.new_context() as context:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        for mode in ("cors", "no-cors"):
            assert page.evaluate(attempt, [f"{target}/api/topics", mode]) == "refused"
        with page.expect_navigation() as navigation:
            page.evaluate("url => { location = url }", f"{target}/api/topics")
        assert navigation.value.status == 403
        page.goto(target)
        assert page.evaluate(attempt, [f"{target}/api/topics", "cors"]) == "read"
        other.shutdown()


@pytest.mark.parametrize("is_secured", [True])
def test_a_user_sees_only_what_it_may(cluster: Cluster, browser: Browser) -> None:
    add_user(cluster, "ann", "--allow describe --topic seen")
    cluster.create("seen")
    cluster.create("unseen")
    with browser.new_context(
        base_url=f"https://{cluster.nodes[0].http}/",
        http_credentials={"username": "ann", "password": PASSWORD},
        ignore_https_errors=True,
    ) as context:
        page = context.new_page()
        page.goto("/")
        expect(page.locator("#session")).to_contain_text("ann")
        expect(page.locator("tbody a")).to_have_text(["seen"])
        page.goto("/#/topics/seen/records")
        expect(page.get_by_role("alert")).to_contain_text("lacks the right to Read")
