// Every page of the site. Turbo follows links without leaving the page, so that uploads go on.

import "./vendor/turbo.js";
import "./buttons.js";
import "./library.js";
import "./live.js";
import "./upload/upload.js";
