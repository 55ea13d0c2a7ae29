// The entry point for every page. Turbo follows links without a page load, so that uploads keep running.

import "./vendor/turbo.js";
import "./buttons.js";
import "./library.js";
import "./live.js";
import "./upload/upload.js";
