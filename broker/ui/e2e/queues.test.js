// Queues, their messages, exchanges and bindings.

import assert from "node:assert/strict";
import { setUp } from "./support/ui.js";

const { broker, uiTest } = setUp();

const numbered = (count, make) => Array.from({ length: count }, (_, index) => make(index));

async function search(ui, fields) {
  for (const [label, value] of Object.entries(fields)) await ui.page.getByLabel(label).fill(value);
  await ui.button("Search").click();
}

uiTest("a queue is declared, published to, purged and deleted", async (ui) => {
  await ui.logIn();
  await ui.open("queues");
  const limit = { "Arguments key 1": "x-max-length", "Arguments value 1": "5" };
  await ui.act("Add queue", { Name: "orders", ...limit });
  assert.equal((await broker.get("queues", "/", "orders")).arguments["x-max-length"], 5);

  await ui.follow("orders");
  await ui.attempt("Publish", { Body: "hello" });
  await ui.sees("Message published.");
  await ui.dismiss();
  await ui
    .card("Paging")
    .getByRole("img", { name: /(alpha|beta|gamma|delta) 1/ })
    .waitFor();

  await ui.button("Purge").click();
  await ui.sees("1 ready message", ui.dialog);
  await ui.button("Cancel").click();
  assert.deepEqual(await broker.bodies("orders"), ["hello"]);
  await ui.act("Purge");
  assert.deepEqual(await broker.bodies("orders"), []);

  await ui.act("Delete");
  await ui.heading("Queues");
  assert.equal(await broker.has("queues", "/", "orders"), false);
});

uiTest("a refusal shows the broker's reason and keeps what was typed", async (ui) => {
  await ui.logIn();
  await ui.open("queues");
  await ui.attempt("Add queue", { Name: "amq.mine" });
  await ui.sees(/reserved prefix/, ui.dialog.getByRole("alert"));
  assert.equal(await ui.dialog.getByLabel("Name").inputValue(), "amq.mine");
});

uiTest("the broker pages, filters and sorts the list of queues", async (ui) => {
  const name = (index) => `many-${String(index).padStart(3, "0")}`;
  const queues = numbered(120, (index) => ({ name: name(index), vhost: "many", durable: true }));
  await broker.api("POST", ["definitions"], { vhosts: [{ name: "many" }], queues });
  await broker.permit("guest", "many");
  await broker.fill(name(77), ["a", "b"], "many");
  await ui.logIn();
  await ui.page.getByLabel("Show virtual host").selectOption("many");
  await ui.open("queues");
  await ui.sees("120 queues");
  assert.equal(await ui.row("many-").count(), 50);

  await ui.button("Last page").click();
  await ui.sees(name(119));
  await ui.page.reload();
  await ui.sees("Page 3 of 3");

  await ui.button("Ready").click();
  await ui.sees(name(77), ui.row("many-").first());

  await ui.page.getByLabel("Filter by name").fill("-11");
  await ui.sees("10 of 120 queues");
  await ui.page.getByLabel("Regex").click();
  await ui.page.getByLabel("Filter by name").fill("00[12]$");
  await ui.sees("2 of 120 queues");
});

uiTest("messages are paged and searched without being consumed", async (ui) => {
  const message = (index) => ({
    body: `invoice ${index}.`,
    options: { headers: { tenant: index % 15 === 0 ? "acme" : "other" } },
  });
  await broker.fill("invoices", numbered(45, message));
  await ui.logIn();
  await ui.open("queues", "/", "invoices");
  await ui.follow("Browse messages");
  await ui.sees("invoice 19.");
  await ui.button("Next").click();
  await ui.sees("21 to 40");
  await ui.sees("invoice 20.");

  await search(ui, { "Body contains": "invoice 4" });
  await ui.sees("1 to 6");
  await search(ui, { "Body contains": "", "Headers key 1": "tenant", "Headers value 1": "acme" });
  await ui.sees("1 to 3");
  const found = await ui.page.locator("tbody code").allTextContents();
  assert.deepEqual(found, ["invoice 0.", "invoice 15.", "invoice 30."]);
  await search(ui, { "Enqueued before": "2001-01-01T00:00" });
  await ui.sees("No messages.");
  assert.equal((await broker.bodies("invoices")).length, 45);
});

uiTest("ticked, matching or all messages are moved and deleted, and no others", async (ui) => {
  await broker.fill("failed", ["red 1", "blue 1", "red 2", "blue 2", "green 1", "green 2"]);
  await broker.fill("retry", []);
  await ui.logIn();
  await ui.open("queues", "/", "failed", "messages");
  await ui.row("blue 2").getByRole("checkbox").check();
  await ui.act("Delete selected");
  await ui.sees("Delete done: 1 message deleted");

  await search(ui, { "Body contains": "red" });
  await ui.sees("1 to 2");
  await ui.act("Move all matches", { "To queue": "retry" });
  await ui.sees("Move done: 2 messages moved");
  await ui.sees("No messages.");
  assert.deepEqual(await broker.bodies("retry"), ["red 1", "red 2"]);
  assert.deepEqual(await broker.bodies("failed"), ["blue 1", "green 1", "green 2"]);

  await search(ui, { "Body contains": "" });
  await ui.attempt("Move all", { "To queue": "missing" });
  await ui.dialog.getByRole("alert").waitFor();
  await ui.dismiss();
  await ui.open("queues");
  await ui.act("Add queue", {
    Name: "full",
    "Arguments key 1": "x-max-length",
    "Arguments value 1": "0",
    "Arguments key 2": "x-overflow",
    "Arguments value 2": "reject-publish",
  });
  await ui.open("queues", "/", "failed", "messages");
  await ui.act("Move all", { "To queue": "full" });
  await ui.sees("The destination did not take 3 messages.");
  await ui.act("Delete all");
  await ui.sees("Delete done: 3 messages deleted");
  assert.deepEqual(await broker.bodies("failed"), []);
});

uiTest("a binary body is shown as hex or base64, and a long one is cut", async (ui) => {
  await broker.fill("blobs", [Buffer.from([0xff, 0x00, 0xfe]), "é".repeat(50_000)]);
  await ui.logIn();
  await ui.open("queues", "/", "blobs", "messages");
  await ui.button("Open", ui.row("ff 00 fe")).click();
  await ui.sees("000000 ff 00 fe", ui.dialog);
  await ui.button("Base64").click();
  await ui.sees("/wD+", ui.dialog);
  await ui.button("Close").click();
  await ui.button("Open", ui.row("ééé")).click();
  await ui.sees("Only the first 64 KiB are shown.");
});

uiTest("an exchange is declared, bound, published through, unbound and deleted", async (ui) => {
  await broker.fill("audit", []);
  await ui.logIn();
  await ui.open("exchanges");
  await ui.act("Add exchange", { Name: "events", Type: { option: "topic" } });
  await ui.follow("events");
  const outgoing = ui.card("Bindings from it");
  await ui.act("Add binding", { Name: "audit", "Routing key": "eu/%.#" }, outgoing);

  await ui.attempt("Publish", { "Routing key": "us.paid", Body: "lost" });
  await ui.sees("it reached no queue");
  await ui.dismiss();
  await ui.attempt("Publish", { "Routing key": "eu/%.paid", Body: "kept" });
  await ui.sees("Message published.");
  await ui.dismiss();
  assert.deepEqual(await broker.bodies("audit"), ["kept"]);

  await ui.act("Remove", {}, ui.row("audit", outgoing));
  await ui.sees("No bindings.", outgoing);
  await ui.act("Delete");
  assert.equal(await broker.has("exchanges", "/", "events"), false);
});
