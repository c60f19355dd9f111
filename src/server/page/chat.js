// Every text reaches the page through textContent, so it stays text.

const byId = (id) => document.getElementById(id);
const SOURCES = { generated: "생성", faq: "FAQ", fallback: "기본 답변" };
const KEPT_MESSAGES = 16;
let history = [];
let pending = null;

function add(parent, tag, className, text = "") {
  const element = parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
  byId("log").scrollTop = byId("log").scrollHeight;
  return element;
}

async function call(route, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${encodeKey(key)}` }) };
  const response = await fetch(route, { ...options, headers });
  byId("unlock").hidden = response.status !== 401;
  if (response.status === 401) throw new Error("API 키를 입력해 주세요.");
  if (!response.ok) throw new Error((await response.json().catch(() => null))?.error.message ?? `HTTP ${response.status}`);
  return response;
}

// A header cannot hold Hangul, which a keyboard left in Korean types.
const encodeKey = (key) => key.replace(/[^!-~]/g, "?");

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) yield JSON.parse(block.slice(block.indexOf("data:") + 5));
  }
}

function explain(turn, { source, reference, timings_ms }) {
  const time = Object.values(timings_ms).reduce((sum, ms) => sum + ms);
  const score = reference ? `점수 ${reference.score.toFixed(2)}` : "참조 없음";
  add(turn, "p", "facts", `${SOURCES[source]} · ${score} · ${time.toFixed(0)} ms`);
  if (reference?.text && source !== "faq") add(turn, "p", "reference", `참조: ${reference.text}`);
}

// The reply's last lines are its suggestions, which are buttons here.
function showFaq(turn, text, content, { reply, question, suggestions }) {
  if (question && question !== content) turn.prepend(add(turn, "p", "question", `Q. ${question}`));
  if (!suggestions.length) return;
  text.textContent = reply.split("\n").slice(0, -suggestions.length).join("\n");
  for (const suggestion of suggestions) {
    add(turn, "button", "suggestion", suggestion).addEventListener("click", () => send(suggestion));
  }
}

async function ask(content, signal) {
  add(add(byId("log"), "div", "turn user"), "p", "text", content);
  const turn = add(byId("log"), "div", "turn agent");
  const text = add(turn, "p", "text");
  const messages = [...history, { role: "user", content }].slice(-KEPT_MESSAGES);
  try {
    const body = JSON.stringify({ history: messages, stream: true, style: byId("style").value || null });
    for await (const event of events(await call("reply", { method: "POST", body, signal }))) {
      if (event.error) throw new Error(event.error.message);
      if (event.delta) {
        add(text, "span", "", event.delta);
        continue;
      }
      history = [...messages, { role: "agent", content: event.reply }];
      showFaq(turn, text, content, event);
      return explain(turn, event);
    }
    throw new Error("연결이 끊어졌어요.");
  } catch (error) {
    if (signal.aborted) return;
    turn.classList.add("error");
    text.textContent = error instanceof TypeError ? "서버에 연결할 수 없어요." : error.message;
    byId("message").value ||= content;
  }
}

async function send(content) {
  if (pending) return;
  pending = new AbortController();
  byId("send").disabled = true;
  await ask(content, pending.signal);
  pending = null;
  byId("send").disabled = false;
}

byId("compose").addEventListener("submit", (event) => {
  event.preventDefault();
  const content = byId("message").value.trim();
  if (!content || pending) return;
  byId("message").value = "";
  send(content);
});

byId("message").addEventListener("keydown", (event) => {
  // The Enter that ends a syllable's composition is the input method's; another follows it.
  // Safari marks that first one only by its key code.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  byId("compose").requestSubmit();
});

byId("reset").addEventListener("click", () => {
  pending?.abort();
  history = [];
  byId("log").replaceChildren();
  byId("message").focus();
});

async function loadStyles() {
  const { styles } = await (await call("info")).json();
  byId("style").length = 1;
  byId("style").append(...styles.map((style) => new Option(style, style)));
  byId("style").hidden = !styles.length;
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  byId("key").value = "";
  loadStyles().catch(() => (byId("key").placeholder = "키가 맞지 않아요. 다시 입력해 주세요."));
});

// A failure here shows the key's form, or comes again with the first message.
loadStyles().catch(() => {});
