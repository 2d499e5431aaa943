// A broker of the tests' own, on free ports, and clients to set it up and to check it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import amqp from "amqplib";

const CONFIGURATION = `
listeners.tcp.default = 127.0.0.1:0
management.tcp.ip = 127.0.0.1
management.tcp.port = 0
`;

export const GUEST = `Basic ${btoa("guest:guest")}`;

function listeningPorts(child) {
  const ports = {};
  const log = [];
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", () => reject(new Error(`the broker stopped:\n${log.join("\n")}`)));
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        log.push(line);
        const [, protocol, port] = line.match(/listening for (\w+).* on [\d.]+:(\d+)/) ?? [];
        if (port) ports[protocol.toLowerCase()] = Number(port);
        if (ports.amqp && ports.http) resolve(ports);
      });
    }
  });
}

export class Broker {
  async start() {
    this.directory = await mkdtemp(join(tmpdir(), "warren-ui-"));
    const [data, file] = ["data", "warren.conf"].map((name) => join(this.directory, name));
    await writeFile(file, CONFIGURATION);
    this.child = spawn(process.env.WARREN, ["serve", "--data-dir", data, "--config", file]);
    this.exited = once(this.child, "exit");
    this.ports = await listeningPorts(this.child);
    this.url = `http://127.0.0.1:${this.ports.http}`;
  }

  async stop() {
    this.child.kill("SIGKILL");
    await this.exited;
    await rm(this.directory, { recursive: true, force: true });
  }

  request(method, path, body) {
    return fetch(`${this.url}/api/${path.map(encodeURIComponent).join("/")}`, {
      method,
      headers: { authorization: GUEST, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  }

  /** Makes a request that must succeed, and gives its answer. */
  async api(method, path, body) {
    const response = await this.request(method, path, body);
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path.join("/")}: ${text}`);
    return text && JSON.parse(text);
  }

  get(...path) {
    return this.api("GET", path);
  }

  async has(...path) {
    return (await this.request("GET", path)).ok;
  }

  async addUser(name, tags, vhost = "/") {
    await this.api("PUT", ["users", name], { password: "secret", tags });
    await this.permit(name, vhost);
  }

  permit(user, vhost) {
    const everything = { configure: ".*", write: ".*", read: ".*" };
    return this.api("PUT", ["permissions", vhost, user], everything);
  }

  async connect(vhost = "/", clientProperties = {}) {
    const url = `amqp://127.0.0.1:${this.ports.amqp}/${encodeURIComponent(vhost)}`;
    const connection = await amqp.connect(url, { clientProperties, noDelay: true });
    // The broker is killed at the end, under whatever connections are left.
    return connection.on("error", () => {});
  }

  /** Declares a durable queue and publishes to it. A message is a body, or a body and options. */
  async fill(queue, messages, vhost = "/") {
    const connection = await this.connect(vhost);
    const channel = await connection.createConfirmChannel();
    await channel.assertQueue(queue);
    for (const message of messages) {
      const { body = message, options } = message;
      channel.sendToQueue(queue, Buffer.from(body), { persistent: true, ...options });
    }
    await channel.waitForConfirms();
    await connection.close();
  }

  async bodies(queue) {
    const { messages } = await this.api("POST", ["queues", "/", queue, "browse"], { count: 1000 });
    return messages.map(({ payload }) => payload);
  }
}
