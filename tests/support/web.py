"""A running console and API, with people to use them."""

import os
import re
import secrets
import shutil
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
from playwright.async_api import async_playwright, expect

from ontick.infra.local.ports import claim_port
from ontick.infra.postgres import connect
from ontick.services.web import tokens
from support.stack import until

# Workers serve named orgs, so tests that run jobs take one of these.
STAFFED_ORGS = [f"staffed-{number}" for number in range(4)]
PHONE = {"width": 390, "height": 844}
MARKUP = "<img src=x onerror=alert(1)></textarea><b id=planted>\"'"


def task(job_id, **fields):
    return {"type": "job.put", "job": {"id": job_id, "kind": "task", "handler": "noop"} | fields}


class Site:
    def __init__(self, stack):
        self.stack = stack
        port = claim_port()
        self.url = f"http://127.0.0.1:{port}"
        self.web = stack.serve("web", "--port", port, env={"ONTICK_LOG_LEVEL": "debug"})
        self._staffed = iter(STAFFED_ORGS)

    def wait_ready(self):
        self.web.wait_until(lambda: "serving the console" in self.web.log)

    async def staffed_org(self):
        org = next(self._staffed)
        await until(lambda: self.stack.sql("select from ontick.workers where org = $1", org))
        return org


class Person:
    """A token's holder. A path that does not start with / is within the org's part of the API."""

    def __init__(self, site, token, secret, http):
        self.site, self.token, self.secret, self.http = site, token, secret, http
        self.org = token.org
        self.bearer = {"Authorization": f"Bearer {secret}"}
        self.api = f"/api/v1/orgs/{token.org}"

    async def get(self, path, **params):
        path = path if path.startswith("/") else f"{self.api}/{path}"
        return await self.http.get(path, headers=self.bearer, params=params or None)

    async def read(self, path, **params):
        return (await self.get(path, **params)).raise_for_status().json()

    async def send(self, command):
        return await self.http.post(f"{self.api}/commands", headers=self.bearer, json=command)

    async def do(self, *commands):
        for command in commands:
            response = await self.send(command)
            assert response.status_code == 200, response.text
        # A busy machine's projector can outlast the server's own wait.
        await until(lambda: self._listed("command-results", response.json()["command_id"]))
        return response.json()

    async def _listed(self, path, command_id):
        return (await self.read(path, command_id=command_id))["items"]

    async def sign_in(self):
        assert (await self.http.post("/sign-in", data={"token": self.secret})).status_code == 303
        self.csrf = re.search(r'name="csrf" value="(\w+)"', (await self.get("/jobs")).text)[1]
        return self

    async def post(self, path, **fields):
        return await self.http.post(path, data={"csrf": self.csrf} | fields)

    async def revoke(self):
        async with connect(self.site.stack.settings) as connection:
            await tokens.revoke_token(connection, self.token.token_id)


@asynccontextmanager
async def people(site):
    """Gives `await person(role, org, user)`. The default org is new, and the same each time."""
    usual_org = f"org-{secrets.token_hex(4)}"
    async with AsyncExitStack() as clients:

        async def person(role="admin", org=usual_org, user="ana"):
            async with connect(site.stack.settings) as connection:
                token, secret = await tokens.make_token(connection, org=org, user=user, role=role)
            http = httpx.AsyncClient(base_url=site.url, timeout=90, trust_env=False)
            return Person(site, token, secret, await clients.enter_async_context(http))

        yield person


@asynccontextmanager
async def chromium():
    names = (
        os.environ.get("ONTICK_TEST_CHROMIUM", "chromium"),
        "chromium-browser",
        "google-chrome",
    )
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "install Chromium, or name it in ONTICK_TEST_CHROMIUM"
    expect.set_options(timeout=60_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        yield browser
        await browser.close()


@asynccontextmanager
async def new_page(browser, url):
    """A page with cookies and storage of its own.

    It must end with no script error, no breach of the CSP and no outside request.
    """
    faults = []
    async with await browser.new_context(base_url=url) as context:
        page = await context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        yield page
    assert faults == []


async def enter(page, person, path="/jobs"):
    """Signs in by the person's link, and opens the path."""
    await page.goto(tokens.sign_in_link(person.site.url, person.secret))
    await page.wait_for_url(lambda url: "/sign-in" not in url)
    await page.goto(path)
    await page.evaluate("window.sameDocument = true")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).first.click()


async def fits(page, selector):
    """Nothing that the selector finds is off the side of a phone, nor is the page."""
    edges = "found => found.map(each => each.getBoundingClientRect().right)"
    widest = await page.evaluate("document.documentElement.scrollWidth")
    assert max(widest, *await page.locator(selector).evaluate_all(edges)) <= PHONE["width"]


async def toasted(page, words):
    await expect(page.locator(".toast").last).to_contain_text(words)
