// The node, its clients, its users and their rules.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { setUp } from "./support/ui.js";

const { broker, uiTest } = setUp();

uiTest("the overview shows the totals, and an alarm for as long as it lasts", async (ui) => {
  await broker.fill("waiting", ["a", "b", "c"]);
  await ui.logIn();
  await ui.sees(/^Ready3$/);
  await ui.row("waiting", ui.card("Longest queues")).waitFor();
  await ui.card("Message rates").locator("canvas").waitFor();

  await ui.act("Change", { "Disk free limit": "900000GB" });
  await ui.sees("Disk alarm");
  await ui.sees("Publishers are blocked");
  await ui.act("Change", { "Disk free limit": "50MB" });
  await ui.page.getByRole("alert").waitFor({ state: "detached" });
});

uiTest("a page keeps its figures while the broker is out of reach, and says so", async (ui) => {
  await ui.logIn();
  await ui.open("users");
  await ui.row("guest").waitFor();
  await ui.page.context().setOffline(true);
  await ui.button("Name").click();
  await ui.sees("The broker cannot be reached.");
  assert.equal(await ui.row("guest").count(), 1);
  await ui.page.context().setOffline(false);
  await ui.button("Name").click();
  await ui.page.getByRole("alert").waitFor({ state: "detached" });
});

uiTest("the storage page shows the log and makes a backup", async (ui) => {
  const directory = join(broker.directory, "backup");
  await ui.logIn();
  await ui.open("storage");
  await ui.sees(join(broker.directory, "data"), ui.card("Engine"));
  await ui.sees(/^Median sync[\d.]+ (µs|ms)$/);
  await ui.sees("No damage has been found.");
  await ui.act("Back up", { Directory: directory });
  await ui.sees("Backup done");
  assert.notDeepEqual(await readdir(directory), []);
});

uiTest("a consumer leads to its channel and its connection, which can be closed", async (ui) => {
  const connection = await broker.connect("/", { connection_name: "billing" });
  const closed = once(connection, "close");
  const channel = await connection.createChannel();
  await channel.assertQueue("work");
  await channel.consume("work", () => {}, { consumerTag: "worker-1" });
  await ui.logIn();
  await ui.open("queues", "/", "work");
  await ui.row("worker-1").getByRole("link").click();
  await ui.follow("Channels");
  await ui.row("guest").getByRole("link").click();
  await ui.row("worker-1").getByRole("link", { name: "work" }).waitFor();
  await ui.card("Details").getByRole("link").click();
  await ui.sees("billing", ui.card("Client properties"));
  await ui.follow("Connections");
  await ui.act("Close", {}, ui.row("billing"));
  assert.match((await closed)[0].message, /CONNECTION.FORCED/);
});

uiTest("a virtual host and a user are added, given rights and limits, and deleted", async (ui) => {
  await ui.logIn();
  await ui.open("vhosts");
  await ui.act("Add virtual host", { Name: "shop", Description: "The shop" });
  await ui.row("The shop").waitFor();

  await ui.open("users");
  await ui.attempt("Add user", { Name: "guest" });
  await ui.sees("already exists");
  await ui.dismiss();
  await ui.act("Add user", { Name: "app", Password: "pässword", "Password again": "pässword" });
  await ui.follow("app");
  await ui.act("Edit user", { Tags: "monitoring, policymaker" });
  assert.deepEqual((await broker.get("users", "app")).tags, ["monitoring", "policymaker"]);

  const shop = { "Virtual host": { option: "shop" } };
  await ui.act("Set permission", { ...shop, Write: "^orders" });
  await ui.act("Edit", { Read: "^mail" }, ui.row("^orders"));
  const { write, read } = await broker.get("permissions", "shop", "app");
  assert.deepEqual([write, read], ["^orders", "^mail"]);
  await ui.act("Set topic permission", { ...shop, Exchange: "amq.topic" });
  await ui.act("Clear", {}, ui.row("amq.topic"));
  await ui.sees("No topic permissions.");

  await ui.follow("shop");
  await ui.heading("shop");
  await ui.act("Set limit", { Limit: { option: "max-queues" }, Value: "7" });
  await ui.sees("7", ui.row("max-queues"));
  await ui.act("Delete");
  assert.equal(await broker.has("vhosts", "shop"), false);

  await ui.button("Log out").click();
  await ui.logIn("app", "pässword");
  await ui.button("Log out").click();
  await ui.logIn();
  await ui.open("users", "app");
  await ui.act("Delete");
  assert.equal(await broker.has("users", "app"), false);
});

uiTest("policies and operator policies are added, edited and deleted", async (ui) => {
  const fields = { Pattern: "^capped", "Definition key 1": "max-length" };
  const limit = async () =>
    (await broker.get("queues", "/", "capped")).effective_policy_definition["max-length"];
  await broker.fill("capped", []);
  await ui.logIn();
  await ui.open("policies");
  await ui.act("Add policy", { Name: "cap", ...fields, "Definition value 1": "10" });
  await ui.act("Edit", { "Definition value 1": "20" }, ui.card("User policies"));
  assert.equal(await limit(), 20);
  await ui.act("Add operator policy", { Name: "ceiling", ...fields, "Definition value 1": "5" });
  assert.equal(await limit(), 5);
  await ui.act("Delete", {}, ui.row("ceiling"));
  await ui.sees("No operator policies.");
  assert.equal(await limit(), 20);
});

uiTest("exported definitions import again, and a bad file is refused", async (ui) => {
  const file = (buffer) => ({
    "Definitions file": { name: "definitions.json", mimeType: "application/json", buffer },
  });
  await broker.fill("exported", []);
  await ui.logIn();
  await ui.open("definitions");
  const [download] = await Promise.all([
    ui.page.waitForEvent("download"),
    ui.button("Download").click(),
  ]);
  await broker.api("DELETE", ["queues", "/", "exported"]);
  await ui.attempt("Choose a file", file(await readFile(await download.path())));
  await ui.sees("Definitions imported.");
  await ui.dismiss();
  assert.ok(await broker.has("queues", "/", "exported"));

  const bad = { queues: [{ name: "stray", vhost: "nowhere", durable: true }] };
  await ui.attempt("Choose a file", file(Buffer.from(JSON.stringify(bad))));
  await ui.sees("nowhere", ui.dialog.getByRole("alert"));
});

uiTest(
  "the theme follows the system until one is chosen",
  async (ui) => {
    const isDark = () =>
      ui.page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
    await ui.logIn();
    assert.equal(await isDark(), true);
    await ui.page.getByLabel("Theme").selectOption("light");
    await ui.page.reload();
    assert.equal(await isDark(), false);
  },
  { colorScheme: "dark" },
);

uiTest(
  "every section fits a phone",
  async (ui) => {
    await broker.fill("long-name-".repeat(20), ["x"]);
    await ui.logIn();
    const navigation = ui.page.getByRole("navigation");
    for (const title of await navigation.getByRole("link").allTextContents()) {
      await ui.follow(title, navigation);
      await ui.heading(title);
      await ui.page.getByText("Loading…").first().waitFor({ state: "detached" });
      assert.equal(await ui.page.evaluate(() => document.documentElement.scrollWidth), 375, title);
      assert.equal(await ui.page.getByRole("alert").count(), 0, title);
    }
  },
  { viewport: { width: 375, height: 700 } },
);

uiTest("a dialog opens and closes by keyboard, and gives the focus back", async (ui) => {
  await ui.logIn();
  await ui.open("queues");
  await ui.heading("Queues");
  await ui.page.keyboard.press("Tab");
  await ui.page.keyboard.press("Enter");
  await ui.dialog.waitFor();
  await ui.page.keyboard.type("typed\n");
  await ui.row("typed").waitFor();
  await ui.button("Add queue").and(ui.page.locator(":focus")).waitFor();
});

uiTest("a protected virtual host is deleted only once that is lifted", async (ui) => {
  await ui.logIn();
  await ui.open("vhosts");
  await ui.act("Add virtual host", { Name: "vault", "Protect from deletion": true });
  await ui.open("vhosts", "vault");
  await ui.attempt("Delete");
  await ui.sees("because it is protected from deletion");
  await ui.dismiss();
  await ui.act("Edit virtual host", { "Protect from deletion": false });
  await ui.act("Delete");
});
