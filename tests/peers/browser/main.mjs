// One process runs every test, so that they share a browser.

import "./signin.mjs";
import "./queue.mjs";
import "./questions.mjs";
import "./tasks.mjs";
import "./recovery.mjs";
import "./tabs.mjs";
import "./text.mjs";
import "./scale.mjs";
import "./tour.mjs";
