"""browse.py URL: goes through the pages in Chromium, on the jobs of tests/cli/pages.rs. TOKEN is an operator's."""

import os
import re
import shutil
import sys

from playwright.sync_api import Page, expect, sync_playwright

URL = sys.argv[1]
PAGES = ["", "jobs", "job?id=1", "job?id=2", "usage?by=name,day", "waste", "user?user=ben", "account?account=physics", "node?node=n1"]
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def sign_in(page: Page) -> None:
    page.goto(f"{URL}/job?id=1")
    for token, heading in ("wrong", "Sign in"), (os.environ["TOKEN"], "Job 1"):
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(heading)
    assert page.evaluate("document.cookie") == ""


def charts(page: Page) -> None:
    page.goto(f"{URL}/job?id=1")
    expect(page.locator("figure h3")).to_have_text(["CPUs", "Memory", "GPUs", "GPU memory", "I/O", "Lustre", "Fabric"])
    cpus, memory = page.locator("figure").nth(0), page.locator("figure").nth(1)
    cpus.scroll_into_view_if_needed()
    box = cpus.locator(".plot").bounding_box()
    assert box
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 50)
    # After the first half hour, one node goes on with its 4 CPUs and the other has stopped.
    expect(cpus.locator("li")).to_have_text(["g1 4", "g2 0", "Allocated 4"])
    before = memory.locator("svg text").all_text_contents()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 50)
    page.mouse.up()
    page.mouse.move(0, 0)
    expect(page).to_have_url(re.compile("#zoom="))
    zoomed = memory.locator("svg text").all_text_contents()
    page.reload()
    expect(memory.locator("svg text")).to_have_text(zoomed)
    assert zoomed != before
    cpus.locator(".plot").focus()
    page.keyboard.press("0")
    expect(page).to_have_url(f"{URL}/job?id=1")
    page.keyboard.press("+")
    page.keyboard.press("ArrowLeft")
    expect(page).to_have_url(f"{URL}/job?id=1#zoom=1350.000-4950.000")
    page.get_by_role("link", name="Chart it alone").last.click()
    expect(cpus.locator("li")).to_have_text(["Busy", "Allocated"])


def search_by_keyboard(page: Page) -> None:
    page.goto(f"{URL}/")
    while page.evaluate("document.activeElement.textContent") != "Jobs":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_label("user", exact=True).fill("ben")
    page.keyboard.press("Enter")
    expect(page.locator(".paging")).to_contain_text("1 to 50 of 66")
    page.get_by_role("link", name="CPU%").press("Enter")
    expect(page.locator("tbody td").first).to_have_text("49")
    page.get_by_role("link", name="Next").press("Enter")
    expect(page.locator("tbody tr")).to_have_count(16)
    page.get_by_label("Go to a job").fill("2")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(page.locator("pre")).to_contain_text("#SBATCH --mem=1500M")


def light_and_dark(page: Page) -> None:
    def is_dark() -> bool:
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    page.emulate_media(color_scheme="light")
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    assert not is_dark()


def every_page_fits_and_its_links_lead_somewhere(page: Page) -> None:
    links: dict[str, str] = {}
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 800})
        for path in PAGES:
            page.goto(f"{URL}/{path}")
            expect(page.locator(".plot:not(:has(.trace))")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (path, width)
            found: list[str] = page.evaluate("[...document.links].map((link) => link.href)")
            # One of each shape.
            links |= {re.sub("=[^&]*", "", link): link for link in found}
    assert len(links) > 20
    for link in links.values():
        assert page.request.get(link).ok, link


def main() -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page()
        expect.set_options(timeout=60_000)
        sign_in(page)
        troubles: list[str] = []
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("dialog", lambda dialog: troubles.append(dialog.message))
        page.on("request", lambda request: troubles.extend([] if request.url.startswith(URL) else [request.url]))
        for check in charts, search_by_keyboard, light_and_dark, every_page_fits_and_its_links_lead_somewhere:
            check(page)
            assert not troubles, (check.__name__, troubles)
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")
    print("all well")


main()
