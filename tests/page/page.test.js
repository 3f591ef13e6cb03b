// The page in a real Chromium, served by the real binary. `.ci/page` sets RETRYSIM and CHROMIUM.

/** @import { Browser, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { after, afterEach, before, test } from "node:test";
import { chromium } from "playwright-core";

const server = spawn(process.env.RETRYSIM ?? "retrysim", ["serve", "--port", "0"]);
const [home] = await once(createInterface(server.stdout), "line");
process.on("exit", () => server.kill());
/** @type {Browser} */
let browser;
/** @type {string[]} Script errors, breaches of the security policy, and requests to other sites. */
const complaints = [];

before(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
});

afterEach(async () => {
  for (const context of browser.contexts()) await context.close();
  assert.deepEqual(complaints.splice(0), []);
});

after(async () => {
  server.kill();
  await browser.close();
});

/** @param {string} url */
async function open(url, width = 1440) {
  const page = await browser.newPage({ viewport: { width, height: 900 } });
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => request.url().includes(home) || complaints.push(request.url()));
  await page.goto(url);
  return page;
}

/**
 * The verdict, once every run is in.
 * @param {Page} page
 */
async function verdict(page) {
  await page.locator("#playground[data-status=done]").waitFor();
  return page.locator("#board .state").last().innerText();
}

/** @param {Page} page */
const editor = (page) => page.getByLabel("The scenario as text");

test("a slider changes the verdict, and the URL brings it back beside the pinned setup", async () => {
  const page = await open(home);
  assert.equal(await verdict(page), "Never recovers");
  await page.getByRole("button", { name: "Pin to compare" }).click();
  const load = page.getByRole("slider", { name: "Load" });
  for (let press = 0; press < 9; press++) await load.press("ArrowLeft");
  const calmer = await verdict(page);
  assert.match(calmer, /^Recovers in/);
  const text = await editor(page).inputValue();
  assert.match(text, /^# A database[^]*\nrate = "60\/s"/);
  assert.deepEqual(await page.locator("#board h2").allInnerTexts(), ["Pinned: load 200/s", "Now: load 60/s"]);
  const axes = await page.locator("#board .of-first svg").allTextContents();
  assert.ok(axes.length === 2 && axes[0] === axes[1], axes.join(" against "));

  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.getByRole("button", { name: "Copy link" }).click();
  await page.getByRole("button", { name: "Copied" }).waitFor();
  const again = await open(await page.evaluate(() => navigator.clipboard.readText()));
  assert.equal(await verdict(again), calmer);
  assert.equal(await editor(again).inputValue(), text);
  assert.equal(await again.getByRole("slider", { name: "Load" }).getAttribute("aria-valuetext"), "60/s");
  await again.locator("#board .panel").first().getByText("Never recovers").waitFor();
});

test("a switch ends the storm, a preset joins the text, and the text downloads", async () => {
  const page = await open(home);
  await page.getByRole("switch", { name: "Retry budget" }).press("Space");
  assert.match(await verdict(page), /^Recovers in/);
  const preset = await page.locator("option[data-preset]").first().textContent();
  await page.getByLabel("Policy").selectOption(preset);
  await verdict(page);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
  const saved = await readFile(await download.path(), "utf8");
  assert.ok(saved.includes(`preset = "${preset}"`) && saved === (await editor(page).inputValue()));
});

test("an error shows at its line, and markup in a name stays text", async () => {
  const page = await open(home);
  await verdict(page);
  const text = await editor(page).inputValue();
  await editor(page).fill(text.replace("workers", "wokers"));
  const line = text.split("\n").findIndex((line) => line.startsWith("workers")) + 1;
  assert.match(await page.locator(`#lines [data-number="${line}"] .problem`).innerText(), /wokers.*workers/);
  await editor(page).fill(text.replace(/^name = .*/m, 'name = "<em>x</em>"').replace("incident.stall", 'incident."<em>"'));
  await verdict(page);
  assert.match(await page.locator("#board h2").innerText(), /^<em>x<\/em>/);
  assert.equal(await page.locator("#board .spell").textContent(), "<em>");
  assert.equal(await page.locator("em, #lines .problem").count(), 0);
});

test("the loop plays from calm to closed, and a click tells a story", async () => {
  const page = await open(home);
  await verdict(page);
  const time = page.locator("#board").getByRole("slider", { name: "Time" });
  await time.fill("0.05");
  assert.equal(await page.locator("#board .station.hot").count(), 0);
  await page.locator("#board").getByRole("button", { name: "Play the loop" }).click();
  await page.getByText("it feeds itself").waitFor();
  assert.equal(await page.locator(".station.hot").count(), 5);
  await page.locator("#board .of-first svg").click();
  await page.getByRole("dialog").getByText("attempt 3").waitFor();
  assert.match(await page.locator("#story-text").innerText(), /timed out, sent again/);
});

test("a damaged link says so, and the page still works", async () => {
  const page = await open(`${home}#s=eJyrVipJ`);
  assert.equal(await verdict(page), "Never recovers");
  assert.match(await page.locator("#notice").innerText(), /damaged/);
});

test("on a phone, each step of the lesson waits for a prediction", async () => {
  const page = await open(`${home}#lesson`, 375);
  const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  await page.locator("#steps a").first().waitFor();
  const count = await page.locator("#steps a").count();
  for (let step = 1; step <= count; step++) {
    await page.getByRole("heading", { name: new RegExp(`^${step}\\. `) }).waitFor();
    await page.getByText("Make your prediction").waitFor();
    assert.equal(await page.locator("#answer p, #next:visible").count(), 0);
    await page.locator("#choices button").last().press("Enter");
    assert.match(await page.locator("#answer").innerText(), /you predicted\. .*\d/s);
    assert.equal(await page.locator("#choices .right").count(), 1);
    assert.equal(await overflow(), 0);
    if (step < count) await page.getByRole("link", { name: "Next" }).click();
  }
  assert.match(await page.locator("#answer").innerText(), new RegExp(`You predicted \\d+ of ${count}`));
  await page.getByRole("link", { name: "Try it yourself" }).click();
  assert.equal(await verdict(page), "Never recovers");
  assert.match(await editor(page).inputValue(), /\[quota\]/);
  assert.equal(await overflow(), 0);
});
