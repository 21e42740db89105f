// A game in progress: shows the frames that the server sends, and sends it the player's moves.

import { Refusal, api } from "./api.js";
import { beliefsPanel } from "./beliefs.js";
import { drawBoard, nameOf } from "./board.js";
import { button, byId, fill, html, keepingFocus, note, show } from "./dom.js";
import { text } from "./language.js";
import { beats, gliding, pause } from "./motion.js";
import { reporting } from "./notices.js";
import * as panels from "./panels.js";
import { lastFinished } from "./recent.js";

const PATIENCE = 300; // milliseconds before a wait is shown, and between looks at a game that is busy

export class Game {
  /** `app` opens other screens; `state` is the server's reply. */
  constructor(app, state) {
    Object.assign(this, { app, state, hint: null, busy: false, asking: false, thinker: null, earlier: null });
    this.shown = state.frames.length - 1;
    this.scene = state.frames[this.shown];
  }

  get open() {
    return this.app.screen === this;
  }

  get place() {
    return { game: this.state.id };
  }

  async begin({ fromStart = false } = {}) {
    this.findEarlier();
    if (this.state.thinking) await this.send(() => this.current());
    else await this.playFrom(fromStart ? 0 : this.shown);
  }

  async findEarlier() {
    this.earlier = await lastFinished().catch(() => null);
    if (this.open && this.earlier) this.draw();
  }

  /** The game as the server has it, once no agent is thinking about it. */
  async current() {
    for (;;) {
      const state = await api.game(this.state.id);
      if (!state.thinking || !this.open) return state;
      await new Promise((resolve) => setTimeout(resolve, PATIENCE));
    }
  }

  /** Show the plays after frame `first` one by one, and then wait for the player. */
  async playFrom(first) {
    const { frames, you } = this.state;
    Object.assign(this, { busy: true, hint: null, shown: first, scene: frames[first] });
    this.draw();
    if (first === 0 && frames[0].seat !== you) await pause(900);
    for (let next = first + 1; next < frames.length; next++) {
      for (const { scene, source, hold } of beats(frames[next - 1], frames[next], you)) {
        if (!this.open) return;
        this.scene = scene;
        if (scene.gain) this.shown = next;
        gliding(() => this.draw(), source);
        await pause(hold);
      }
    }
    if (!this.open) return;
    Object.assign(this, { busy: false, shown: frames.length - 1, scene: frames.at(-1) });
    gliding(() => this.draw());
    if (this.state.result) byId("result").scrollIntoView({ block: "nearest" });
  }

  /**
   * After a move, give the keyboard's focus to the next card, unless something else has it. It goes to no
   * button at the start or the end of a deal, so that one more Enter does nothing there.
   */
  offerFocus() {
    const free = document.activeElement === document.body && !document.querySelector("dialog[open]");
    if (free && this.app.usesKeyboard) (byId("table").querySelector("button.card") ?? byId("result")).focus({ preventScroll: true });
  }

  /** Wait for a reply, and if that takes long, say that `thinker` is thinking. */
  async thinking(thinker, reply) {
    const timer = setTimeout(() => {
      this.thinker = thinker;
      if (this.open) this.draw();
    }, PATIENCE);
    try {
      return await reply;
    } finally {
      clearTimeout(timer);
      this.thinker = null;
    }
  }

  /** Make one request at a time, and play on from frame `first`. If it fails, show the game as the server has it. */
  async send(request, first) {
    const { you, names } = this.state;
    this.busy = true;
    this.draw();
    try {
      this.state = await this.thinking(names.length === 2 ? [nameOf(this.state, 1 - you)] : [], request());
    } catch (error) {
      this.state = await this.current().catch(() => this.state);
      first = undefined;
      throw error;
    } finally {
      if (this.open) await this.playFrom(first ?? this.state.frames.length - 1);
    }
  }

  pick = reporting(async (card) => {
    if (this.busy) return;
    Object.assign(this, { hint: null, scene: { ...this.scene, play: null, taking: [card] } });
    await this.send(() => api.move(this.state, card), this.shown);
    if (this.open) this.offerFocus();
  });

  nextDeal = reporting(() => this.busy || this.send(() => api.nextDeal(this.state), 0));

  askHint = reporting(async () => {
    if (this.busy || this.asking || !this.state.moves.length) return;
    const { state } = this;
    let hint = null;
    try {
      this.asking = true;
      if (!this.hint) hint = await this.thinking([state.adviser_label], api.hint(state));
    } catch (error) {
      if (error.code !== "not_legal") throw error;
      hint = { version: null }; // the deal was played to its end elsewhere
    } finally {
      this.asking = false;
      if (this.open) this.draw();
    }
    if (!this.open || this.busy || this.state !== state) return;
    const stale = hint && hint.version !== state.version;
    if (stale) await this.send(() => this.current());
    this.hint = hint?.version === this.state.version ? hint : null;
    if (this.open) this.draw();
    if (stale) throw new Refusal("moved_on");
  });

  press(key) {
    const stops = [...byId("table").querySelectorAll("button.card, #result footer > *")];
    const index = stops.indexOf(document.activeElement);
    if (key === "ArrowRight") stops[(index + 1) % stops.length]?.focus();
    else if (key === "ArrowLeft") stops.at(Math.max(index, 0) - 1)?.focus();
    else if (key.toLowerCase() === "h") this.askHint();
    else return false;
    return true;
  }

  draw() {
    const { state, scene, hint, busy } = this;
    const moves = busy ? [] : state.moves;
    const ended = !busy && state.result;
    keepingFocus(() => {
      byId("table").setAttribute("aria-busy", busy);
      drawBoard(state, scene, state.you, { moves, pick: this.pick, advice: hint?.moves });
      fill(byId("prompt"), this.prompt());
      fill(byId("actions"), !ended && button("hint", text.hint, this.askHint, { disabled: !moves.length, "aria-pressed": String(Boolean(hint)) }));
      fill(byId("status"), panels.status(state, scene), !ended && this.lastDeal());
      show("advice", hint && panels.advice(state, hint.moves, hint.method, scene.pending));
      show("beliefs", hint && beliefsPanel(state, hint.beliefs, hint.method, scene, state.you));
      for (const id of ["selectors", "review", "bad-lines"]) show(id, null);
      show("log", panels.log(state, state.frames.slice(0, this.shown + 1)));
      show("result", ended && panels.result(state, this.endButtons()));
    });
  }

  prompt() {
    const { state, scene } = this;
    if (this.thinker) return html("span", { class: "thinking" }, text.thinking(...this.thinker));
    if (this.busy) return scene.play && panels.announce(state, scene.play);
    if (state.result) return text.dealOver;
    if (!scene.pending) return text.yourTurn;
    return state.moves.some(({ card }) => card === scene.pending) ? text.chooseOrLeave : text.choose;
  }

  /** Review and Save, for the last finished deal of this game or else of an earlier one. */
  lastDeal() {
    const { id, finished, result } = this.state;
    const before = finished - Boolean(result); // the deal on the table may not have been shown to its end
    const game = before > 0 ? { id, finished: before } : this.earlier?.id !== id && this.earlier;
    return game && html("div", { id: "last-deal" }, note(text.lastDeal), this.reviewAndSave(game));
  }

  reviewAndSave = ({ id, finished }) => [
    button("start-review", text.review, () => this.app.replay({ game: id, deal: finished })),
    panels.saveButton("save", { id, finished }),
  ];

  endButtons() {
    const { match, setup } = this.state;
    const goesOn = match && !match.winners;
    // The second click of a double click on the last card may land here.
    const goOn = (event) => event.detail < 2 && (goesOn ? this.nextDeal() : this.app.start(setup));
    return [button("go-on", goesOn ? text.nextDeal : text.playAgain, goOn, { class: "primary" }), this.reviewAndSave(this.state)];
  }
}
