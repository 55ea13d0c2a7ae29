// Copy the browser libraries, with their licences, to where the web app serves them.
const fs = require("node:fs");

const target = "webapp/static/vendor";
const files = {
  "hls.min.js": "hls.js/dist/hls.min.js",
  "hls.js.LICENSE": "hls.js/LICENSE",
  "media-chrome.js": "media-chrome/dist/iife/all.js",
  "media-chrome.LICENSE": "media-chrome/LICENSE",
  "swagger-ui-bundle.js": "swagger-ui-dist/swagger-ui-bundle.js",
  "swagger-ui.css": "swagger-ui-dist/swagger-ui.css",
  "swagger-ui-dist.LICENSE": "swagger-ui-dist/LICENSE",
  "turbo.js": "@hotwired/turbo/dist/turbo.es2017-esm.js", // Its notice is in its first lines.
  "tus.min.js": "tus-js-client/dist/tus.min.js",
  "tus-js-client.LICENSE": "tus-js-client/LICENSE",
};

fs.mkdirSync(target, { recursive: true });
for (const [name, source] of Object.entries(files)) fs.copyFileSync(`node_modules/${source}`, `${target}/${name}`);
