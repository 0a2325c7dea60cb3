// The daemon's live page. Whatever the daemon sends is set as text, never parsed as markup.

const REFRESH_MS = 1000;
const PATIENCE_MS = 10_000;
const RUNS_AT_A_TIME = 20;
const TOKEN = "pgchaos-token";
const REPORT = "report.html";
const HEALTH = ["healthy", "unhealthy", "unknown"];
// An injection has no verdict, but its exit code tells of these.
const BAD_ENDS = { 3: "aborted", 5: "error" };
// Longer than a double click.
const GAP_MS = 1200;

const $ = (selector, within = document) => within.querySelector(selector);
const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const hasEnded = (run) => run.state === "finished" || run.state === "interrupted";
const pathOf = (run) => `runs/${encodeURIComponent(run.id)}`;

let pastRunsShown = RUNS_AT_A_TIME;
let clockAheadMs = 0;
let latestRefresh = 0;
let timer;
// Whether the runs have overtaken the failure that is shown.
let isFailureOver = () => false;

async function call(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` };
  const response = await fetch(`api/chaos/${path}`, { headers, cache: "no-store", ...options });
  // Deadlines are on the daemon's clock. Its header has whole seconds, so a small gap is noise.
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  clockAheadMs = Math.abs(ahead) > 3000 ? ahead : 0;
  if (response.ok) return response;
  const { error, code } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `HTTP ${response.status}`), { code });
}

const read = async (path) => (await call(path, { signal: AbortSignal.timeout(PATIENCE_MS) })).json();

// Leaves equal text alone, which keeps a selection and spares a screen reader.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function announce(state, headline, advice = "", hasBoard = false) {
  const asksForToken = state === "no-token" || state === "wrong-token";
  const promptIsNew = asksForToken && $("#login").hidden;
  document.body.dataset.state = state;
  document.title = `${headline} · pgchaos`;
  write($("#headline"), headline);
  write($("#advice"), advice);
  $("#advice").hidden = !advice;
  $("#login").hidden = !asksForToken;
  $("#forget").hidden = asksForToken;
  $("#board").hidden = $("#scope").hidden = !hasBoard;
  $("#stop-all").hidden = state !== "active";
  if (promptIsNew) $("#token").focus();
}

// The button is not `disabled` while it works, as that would take the keyboard's focus from it.
function onPress(button, what, action, isOver = () => false) {
  button.addEventListener("click", async ({ detail: clicks }) => {
    // By the second click of a double click, another button may be under the pointer.
    if (button.ariaDisabled || clicks > 1) return;
    button.ariaDisabled = "true";
    $("#failure").hidden = true;
    try {
      await action();
    } catch (error) {
      // The runs did stop then, and that a rollback failed stays true.
      const endedBadly = button.id === "stop-all" && error.code === "failed";
      isFailureOver = endedBadly ? () => false : isOver;
      write($("#failure"), endedBadly ? `Stopped: ${error.message}` : `Could not ${what}: ${error.message}`);
      $("#failure").hidden = false;
      $("#failure").scrollIntoView({ block: "nearest" });
    }
    button.ariaDisabled = null;
  });
}

async function stop(path, method) {
  await call(path, { method });
  await refresh();
  $("#headline").focus({ preventScroll: true });
}

async function fetchFile(run, file, type) {
  const response = await call(`${pathOf(run)}/${encodeURIComponent(file)}`);
  return URL.createObjectURL(new Blob([await response.blob()], { type }));
}

async function openReport(run) {
  const frame = copyOf("#frame");
  frame.src = await fetchFile(run, REPORT, "text/html");
  const discard = () => {
    frame.remove();
    URL.revokeObjectURL(frame.src);
  };
  write($("#report-name"), run.id);
  $("#report").append(frame);
  $("#report").addEventListener("close", discard, { once: true });
  $("#report").showModal();
}

function downloadButton(run, file) {
  const button = Object.assign(document.createElement("button"), { className: "link", textContent: file });
  onPress(button, `fetch ${file}`, async () => {
    const href = await fetchFile(run, file, "application/octet-stream");
    Object.assign(document.createElement("a"), { href, download: `${run.id}-${file}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
  });
  return button;
}

function createRow(run) {
  const row = copyOf("#run");
  row.dataset.id = run.id;
  $(".stop", row).ariaLabel = `Stop ${run.name}, ${run.id}`;
  $(".open", row).ariaLabel = `Report of ${run.name}, ${run.id}`;
  const isOver = (active) => active.every(({ id }) => id !== run.id);
  onPress($(".stop", row), `stop ${run.name}`, () => stop(pathOf(run), "DELETE"), isOver);
  onPress($(".open", row), "open the report", () => openReport(run));
  if (hasEnded(run)) $(".files", row).append(...run.files.map((file) => downloadButton(run, file)));
  return row;
}

function fillRow(row, run) {
  const ended = hasEnded(run);
  const expiry = run.state === "armed" ? Date.parse(run.expires) : NaN;
  const leftMs = Math.max(0, expiry - Date.now() - clockAheadMs);
  const seconds = Math.ceil(leftMs / 1000);
  const clock = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  const health = HEALTH.filter((key) => run.agents[key]).map((key) => `${run.agents[key]} ${key}`);
  const firings = ({ description, fired, hits }) =>
    `${description}: ${fired ? `fired ${counted(fired, "time")}, ${counted(hits, "hit")}` : "not fired"}`;

  row.dataset.state = run.verdict ?? (run.state === "finished" ? BAD_ENDS[run.exit] : null) ?? run.state;
  const texts = {
    ".badge": row.dataset.state,
    ".name": run.name,
    ".target": run.target,
    ".faults": run.faults.map(firings).join("\n"),
    ".findings": [...new Set(run.findings)].join(", "),
    ".aborted": run.notes.filter((note) => note.startsWith("aborted: ")).join("\n"),
    ".errors": run.errors.join("\n"),
    ".doubts": run.doubts.join("\n"),
    ".left": expiry ? `${clock} left` : "",
    ".health": ended ? "" : health.join(", "),
    ".origin": `${new Date(run.started).toLocaleString()} · ${run.caller} · ${run.id}`,
  };
  for (const [selector, text] of Object.entries(texts)) write($(selector, row), text);
  $(".stop", row).hidden = ended;
  $(".open", row).hidden = !ended || !run.files.includes(REPORT);
  $("progress", row).hidden = !expiry;
  if (expiry) $("progress", row).value = leftMs / Math.max(1, expiry - Date.parse(run.started));
}

// The next row's Stop must not arrive under a pointer that was aimed at this one's.
function removeRow(row) {
  const next = row.nextElementSibling;
  const top = next?.offsetTop;
  row.remove();
  if (!next || $(".stop", next).hidden) return;
  const marginTop = `${parseFloat(getComputedStyle(next).marginTop) + top - next.offsetTop}px`;
  next.animate([{ marginTop, offset: 0 }, { marginTop, offset: 0.85 }], GAP_MS);
}

// Rows stay where they are, so a refresh takes neither the focus nor a click.
function fillList(list, runs) {
  const wanted = new Set(runs.map((run) => run.id));
  const rows = new Map([...list.children].map((row) => [row.dataset.id, row]));
  for (const [id, row] of rows) if (!wanted.has(id)) removeRow(row);
  runs.forEach((run, place) => {
    const row = rows.get(run.id) ?? list.insertBefore(createRow(run), list.children[place] ?? null);
    fillRow(row, run);
  });
}

function showBoard(status, runs) {
  const active = runs.filter((run) => !hasEnded(run));
  const past = runs.filter(hasEnded);
  write($("#daemon"), `${location.host} · version ${status.version}`);
  for (const key of HEALTH) {
    write($(`#agents .${key}`), String(status.agents[key]));
    $(`#agents .${key}`).classList.toggle("some", status.agents[key] > 0);
  }
  fillList($("#active"), active);
  fillList($("#past"), past.slice(0, pastRunsShown));
  $("#older").hidden = past.length <= pastRunsShown;
  if (isFailureOver(active)) $("#failure").hidden = true;
  const advice = status.reason ?? "";
  if (active.length) announce("active", `${counted(active.length, "run")} active`, advice, true);
  else if (!status.enabled) announce("disabled", "Injection is disabled", advice, true);
  else announce("calm", "No fault is active in this daemon", "", true);
}

function showTrouble({ code, message }) {
  if (code === "unauthorized") {
    sessionStorage.removeItem(TOKEN);
    announce("wrong-token", "Wrong token", "The daemon refused that token.");
  } else if (code === "disabled") {
    announce("disabled", "Injection is disabled", message);
  } else {
    announce("unreachable", "The daemon is unreachable", `${message}\nThis page keeps trying.`);
  }
}

async function refresh() {
  const mine = ++latestRefresh;
  clearTimeout(timer);
  if (!sessionStorage.getItem(TOKEN)) {
    announce("no-token", "Enter the token", "It is in the daemon's --token-file or PGCHAOS_TOKEN. This tab keeps it until it is closed.");
    return;
  }
  try {
    // A daemon that was started without the gate refuses to list its runs. The stop file hides none.
    const [status, runs] = await Promise.all([read("status"), read("runs")]);
    if (mine === latestRefresh) showBoard(status, runs);
  } catch (error) {
    if (mine === latestRefresh) showTrouble(error);
  }
  if (mine === latestRefresh && sessionStorage.getItem(TOKEN)) timer = setTimeout(refresh, REFRESH_MS);
}

function useToken(token) {
  // `fetch` throws on such a header, which would read as a daemon out of reach.
  if (/[^ -~]/.test(token)) return showTrouble({ code: "unauthorized" });
  sessionStorage.setItem(TOKEN, token);
  refresh();
}

function start() {
  // Not URLSearchParams, which would turn the + of a base64 token into a space.
  const [, token] = location.hash.match(/^#token=(.*)/) ?? [];
  if (token === undefined) return refresh();
  history.replaceState(null, "", location.pathname);
  useToken(token.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16))));
}

$("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken($("#token").value.trim());
  event.target.reset();
});
$("#forget").addEventListener("click", () => useToken(""));
$("#older").addEventListener("click", () => {
  pastRunsShown += RUNS_AT_A_TIME;
  refresh();
});
onPress($("#stop-all"), "stop the runs", () => stop("reset", "POST"), (active) => !active.length);
addEventListener("hashchange", start);
start();
