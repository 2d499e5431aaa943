// Logins, tags, hostile text and other sites.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { GUEST } from "./support/broker.js";
import { setUp } from "./support/ui.js";

const { broker, uiTest } = setUp();

const MARKUP = `<img src=x onerror="document.title='run'"><u id="injected">a/b%2F%?#&+ é</u>`;

uiTest("a login needs a password and a tag, and ends with its user", async (ui) => {
  await broker.addUser("untagged", []);
  await broker.addUser("leaving", ["management"]);
  await ui.open();
  await ui.submitLogin("guest", "wrong");
  await ui.sees("The user name or the password is wrong.");
  await ui.submitLogin("untagged", "secret");
  await ui.sees(/management user/i, ui.page.getByRole("alert"));

  await ui.logIn("leaving");
  assert.deepEqual(await ui.page.context().cookies(), []);
  await broker.api("DELETE", ["users", "leaving"]);
  await ui.button("Log in").waitFor();
  assert.equal(await ui.page.evaluate(() => sessionStorage.length), 0);
});

uiTest("what a user's tags forbid is not offered", async (ui) => {
  const offered = async (tag) => {
    await broker.addUser(tag, [tag]);
    await ui.logIn(tag);
    await ui.open("policies");
    await ui.sees("No operator policies.");
    const buttons = await ui.page.getByRole("main").getByRole("button").allTextContents();
    const links = await ui.page.getByRole("navigation").getByRole("link").allTextContents();
    await ui.open("users");
    await ui.sees("This page needs the administrator tag.");
    await ui.button("Log out").click();
    return [...links, ...buttons];
  };
  const common = ["Overview", "Queues", "Exchanges", "Connections", "Channels"];
  assert.deepEqual(await offered("management"), [...common, "Policies"]);
  assert.deepEqual(await offered("policymaker"), [...common, "Policies", "Links", "Add policy"]);
  assert.deepEqual(await offered("monitoring"), [...common, "Storage", "Policies", "Links"]);
});

uiTest("markup in names and messages stays text, and such names work in links", async (ui) => {
  await broker.api("PUT", ["vhosts", MARKUP], { description: MARKUP });
  await broker.addUser(MARKUP, [MARKUP], MARKUP);
  await broker.permit("guest", MARKUP);
  await broker.api("PUT", ["exchanges", MARKUP, MARKUP], { type: "direct" });
  const options = { contentType: "text/html", headers: { [MARKUP]: MARKUP } };
  await broker.fill(MARKUP, [{ body: MARKUP, options }], MARKUP);
  const connection = await broker.connect(MARKUP, { connection_name: MARKUP });
  await (await connection.createChannel()).bindQueue(MARKUP, MARKUP, MARKUP);
  const staysText = async () => {
    await ui.sees(MARKUP, ui.page.getByRole("main"));
    assert.equal(await ui.page.locator("#injected, main img").count(), 0);
  };

  await ui.logIn();
  await ui.open("connections");
  await ui.heading("Connections");
  await staysText();
  for (const list of ["vhosts", "users", "exchanges", "queues"]) {
    await ui.open(list);
    await ui.follow(MARKUP);
    await ui.heading(MARKUP);
    await ui.card("Details").waitFor();
    await staysText();
  }
  await ui.act("Remove", {}, ui.card("Bindings"));
  await ui.follow("Browse messages");
  await ui.button("Open").click();
  assert.equal(await ui.dialog.locator("pre").textContent(), MARKUP);
  await staysText();
  await ui.dismiss();
  await ui.follow(MARKUP);
  await ui.act("Delete");
  assert.equal(await broker.has("queues", MARKUP, MARKUP), false);
});

uiTest("a name that browsers would resolve as a path reaches no other object", async (ui) => {
  await broker.fill(".", []);
  await ui.logIn();
  await ui.open("queues");
  await ui.follow(".");
  await ui.sees('A browser cannot address the name "."');
  assert.equal(await ui.button("Purge").count(), 0);
});

uiTest(
  "another origin's page can neither act nor frame the UI, though the browser has the password",
  async (ui, t) => {
    await broker.fill("precious", ["kept"]);
    const site = createServer((_request, response) => response.end("another site"));
    await once(site.listen(0, "127.0.0.1"), "listening");
    t.after(() => site.close());
    await ui.logIn();
    // Visiting the API itself has the browser remember Basic credentials for the broker.
    const other = await ui.page.context().newPage();
    assert.equal((await other.goto(`${broker.url}/api/whoami`)).status(), 200);
    await other.goto(`http://127.0.0.1:${site.address().port}/`);

    const url = `${broker.url}/api/queues/%2F/precious`;
    const [answer] = await Promise.all([
      other.waitForResponse(`${url}/delete`),
      other.evaluate((action) => {
        // As plain text, this form's one field is JSON. Forms need no permission to be sent.
        document.body.innerHTML = `<iframe name="sink"></iframe>
          <form method="post" enctype="text/plain" target="sink" action="${action}">
          <input name='{"filter":{"body":"kept"},"x":"' value='"}'></form>`;
        document.forms[0].submit();
      }, `${url}/delete`),
    ]);
    assert.equal(answer.status(), 403);

    const scripted = await other.evaluate(
      async ([url, authorization]) => {
        const simple = { method: "POST", mode: "no-cors", credentials: "include", body: "{}" };
        await fetch(`${url}/delete`, simple).catch(() => {});
        const tries = await Promise.allSettled([
          fetch(url, { credentials: "include" }),
          fetch(url, { method: "DELETE", headers: { authorization } }),
        ]);
        return tries.map(({ status }) => status);
      },
      [url, GUEST],
    );
    assert.deepEqual(scripted, ["rejected", "rejected"]);
    assert.deepEqual(await broker.get("jobs"), []);
    assert.deepEqual(await broker.bodies("precious"), ["kept"]);

    await Promise.all([
      other.waitForEvent("console", (message) => message.text().includes("frame-ancestors")),
      other.evaluate((source) => {
        document.querySelector("iframe").src = source;
      }, broker.url),
    ]);
  },
  { httpCredentials: { username: "guest", password: "guest" } },
);

uiTest("the bundle credits its libraries, and is sent again only once changed", async () => {
  const url = `${broker.url}/assets/licenses.txt`;
  const first = await fetch(url);
  assert.match(await first.text(), /preact.*MIT License.*uplot.*MIT License/s);
  const again = await fetch(url, { headers: { "if-none-match": first.headers.get("etag") } });
  assert.equal(again.status, 304);
  assert.equal((await fetch(`${broker.url}/assets/..%2FCargo.toml`)).status, 404);
});
