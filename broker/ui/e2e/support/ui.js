// A browser on the UI, driven by what a user sees: roles, labels and text.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";
import { Broker } from "./broker.js";

const WAIT_MS_MAX = 30_000;

export function launchBrowser() {
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });
}

export class Ui {
  constructor(page, url) {
    this.page = page;
    this.url = url;
    this.dialog = page.getByRole("dialog");
  }

  open(...path) {
    return this.page.goto(`${this.url}/#/${path.map(encodeURIComponent).join("/")}`);
  }

  async submitLogin(name, password) {
    await this.page.getByLabel("User name").fill(name);
    await this.page.getByLabel("Password").fill(password);
    await this.page.keyboard.press("Enter");
  }

  async logIn(name = "guest", password = name === "guest" ? "guest" : "secret") {
    await this.open();
    await this.submitLogin(name, password);
    await this.heading("Overview");
  }

  heading(name) {
    return this.page.getByRole("heading", { level: 1, name, exact: true }).waitFor();
  }

  /** Waits until something in `scope` has this text. */
  sees(text, scope = this.page) {
    return scope.getByText(text).filter({ visible: true }).first().waitFor();
  }

  card(name) {
    return this.page.getByRole("region", { name, exact: true });
  }

  row(hasText, scope = this.page) {
    return scope.locator("tbody tr").filter({ hasText });
  }

  button(name, scope = this.page) {
    return scope.getByRole("button", { name, exact: true });
  }

  follow(name, scope = this.page.getByRole("main")) {
    return scope.getByRole("link", { name, exact: true }).click();
  }

  /** Opens a dialog by its button, fills in fields by their labels, and submits it. */
  async attempt(button, fields = {}, scope = this.page) {
    await this.button(button, scope).click();
    for (const [label, value] of Object.entries(fields)) {
      const field = this.dialog.getByLabel(label, { exact: true });
      if (value.option) await field.selectOption(value.option);
      else if (value.buffer) await field.setInputFiles(value);
      else if (typeof value === "boolean") await field.setChecked(value);
      else await field.fill(value);
    }
    await this.dialog.locator("[type=submit]").click();
  }

  /** As `attempt`, and waits until the dialog has closed on success. */
  async act(button, fields, scope) {
    await this.attempt(button, fields, scope);
    await this.dialog.waitFor({ state: "detached" });
  }

  async dismiss() {
    await this.page.keyboard.press("Escape");
    await this.dialog.waitFor({ state: "detached" });
  }
}

/**
 * Gives a test file one broker and one browser. Each `uiTest` gets a fresh profile, and fails on
 * a script error or a breach of the content security policy.
 */
export function setUp() {
  const broker = new Broker();
  let browser;
  before(async () => {
    [browser] = await Promise.all([launchBrowser(), broker.start()]);
  });
  after(() => Promise.all([browser?.close(), broker.stop()]));

  const uiTest = (name, body, contextOptions) =>
    test(name, async (t) => {
      const context = await browser.newContext(contextOptions);
      t.after(() => context.close());
      context.setDefaultTimeout(WAIT_MS_MAX);
      const page = await context.newPage();
      const faults = [];
      page.on("pageerror", (error) => faults.push(error.message));
      page.on("console", (message) => {
        if (/Content Security Policy|TrustedHTML/.test(message.text())) faults.push(message.text());
      });
      await body(new Ui(page, broker.url), t);
      assert.deepEqual(faults, []);
    });
  return { broker, uiTest };
}
