// Shovels and federation links.

import assert from "node:assert/strict";
import { setUp } from "./support/ui.js";

const { broker, uiTest } = setUp();

uiTest("a shovel is added, shows its stall, and is restarted and deleted", async (ui) => {
  await broker.fill("from", ["a", "b", "c"]);
  const full = { "x-max-length": 2, "x-overflow": "reject-publish" };
  await broker.api("PUT", ["queues", "/", "to"], { durable: true, arguments: full });
  await ui.logIn();
  await ui.open("links");
  await ui.act("Add shovel", {
    Name: "mover",
    "Source URI": "amqp://",
    "Source queue": "from",
    "Destination URI": "amqp://",
    "Destination queue": "to",
  });
  const row = ui.row("mover", ui.card("Shovels"));
  await ui.sees("stalled", row);
  await ui.sees("refused a message", row);
  assert.deepEqual(await broker.bodies("to"), ["a", "b"]);
  await ui.act("Restart", {}, row);
  await ui.act("Delete", {}, row);
  await ui.sees("No shovels.");
});

uiTest("a federation link shows why it is down, and not its password", async (ui) => {
  const policy = { pattern: "^amq.topic$", definition: { "federation-upstream-set": "all" } };
  await broker.api("PUT", ["policies", "/", "federate"], policy);
  await ui.logIn();
  await ui.open("links");
  await ui.act("Add upstream", {
    Name: "east",
    URI: `amqp://guest:mistyped@127.0.0.1:${broker.ports.amqp}`,
  });
  await ui.sees("ACCESS_REFUSED", ui.row("east", ui.card("Federation links")));
  assert.doesNotMatch(await ui.page.content(), /mistyped/);
  await ui.act("Delete", {}, ui.row("east", ui.card("Upstreams")));
  await ui.sees("No policy applies an upstream");
});
