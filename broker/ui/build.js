// Bundles web/ and static/ into dist/, or into the directory given.

import { cp, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "dist";
if (outdir === "dist") await rm(outdir, { recursive: true, force: true });

const { dependencies } = JSON.parse(await readFile("package.json", "utf8"));
const libraries = Object.entries(dependencies).map(([name, version]) => `${name} ${version}`);
const credit = `/*! Includes ${libraries.join(" and ")}. Their licences are in licenses.txt. */`;

await build({
  entryPoints: [
    { in: "web/main.tsx", out: "app" },
    { in: "web/styles/app.css", out: "app" },
  ],
  outdir,
  bundle: true,
  minify: true,
  lineLimit: 500,
  format: "esm",
  target: "es2023",
  banner: { js: credit, css: credit },
});
await cp("static", outdir, { recursive: true });

const licences = Object.keys(dependencies).map(
  async (name) => `${name}\n\n${await readFile(`node_modules/${name}/LICENSE`, "utf8")}`,
);
await writeFile(`${outdir}/licenses.txt`, (await Promise.all(licences)).join("\n\n"));
