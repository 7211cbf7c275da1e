// Drives one page of Chromium for the stories: a JSON command on each line in, and a JSON reply on each line out.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [packages, executablePath] = process.argv.slice(2);
const { chromium } = createRequire(`${packages}/`)("playwright-core");
const browser = await chromium.launch({
  executablePath,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    // Whatever a page tries, no name resolves.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
  ],
});
const DESKTOP = { width: 1360, height: 850 };
const PHONE = { width: 390, height: 800 };
const context = await browser.newContext({ viewport: DESKTOP, permissions: ["clipboard-read", "clipboard-write"] });
const page = await context.newPage();
page.setDefaultTimeout(50_000);

const faults = [];
page.on("pageerror", (error) => faults.push(String(error.stack)));
page.on("dialog", (dialog) => faults.push(`a script opened a dialog: ${dialog.message()}`));
page.on("console", (message) => {
  if (message.type() === "error" && !message.text().startsWith("Failed to load resource")) faults.push(message.text());
});
page.on("request", (request) => {
  const isOwn = request.isNavigationRequest() || new URL(request.url()).origin === new URL(page.url()).origin;
  if (!isOwn) faults.push(`the page asked for ${request.url()}`);
});

const find = (selector) => page.locator(selector).filter({ visible: true }).first();

const commands = {
  open: (url) => page.goto(url).then(() => null),
  reload: () => page.reload().then(() => null),
  click: (selector) => find(selector).click(),
  hover: (selector) => find(selector).hover(),
  fill: (selector, text) => find(selector).fill(text),
  type: (text) => page.keyboard.type(text),
  press: (key) => page.keyboard.press(key),
  attach: (name, text) =>
    page.setInputFiles("[type=file]", { name, mimeType: "text/plain", buffer: Buffer.from(text) }),
  read: (selector) => find(selector).textContent(),
  sees: (selector, hasText) => page.locator(selector).filter({ visible: true, hasText }).first().waitFor(),
  gone: (selector) => find(selector).waitFor({ state: "detached" }),
  count: (selector) => page.locator(selector).filter({ visible: true }).count(),
  evaluate: (expression) => page.evaluate(expression),
  usePhone: () => page.setViewportSize(PHONE),

  /** Checks that the page fits a phone, and photographs it where `SCREENSHOTS` names a folder. */
  async look(name) {
    const [folder, size] = [process.env.SCREENSHOTS, page.viewportSize()];
    for (const [suffix, viewport, colorScheme] of [
      ["", DESKTOP, "light"],
      ["-dark", DESKTOP, "dark"],
      ["-phone", PHONE, "light"],
    ].slice(folder ? 0 : 2)) {
      await Promise.all([page.setViewportSize(viewport), page.emulateMedia({ colorScheme })]);
      const wide = await page.$$eval("html, main, dialog, .timeline, .work", (boxes) =>
        boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => `${box.tagName}.${box.className}`),
      );
      if (wide.length) faults.push(`${name}${suffix} scrolls sideways in ${wide}`);
      if (folder) await page.screenshot({ path: `${folder}/${name}${suffix}.png`, animations: "disabled" });
    }
    await page.setViewportSize(size);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...parameters] = JSON.parse(line);
  const value = await commands[name](...parameters).catch(async (error) => {
    faults.push(`${error.message}\nThe page says:\n${(await page.innerText("body")).slice(-3000)}`);
  });
  console.log(JSON.stringify({ value, faults }));
}
await browser.close();
