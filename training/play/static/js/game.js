// A game in progress: shows the frames that the server sends, and sends it the player's moves.

import { api, reporting } from "./api.js";
import { drawBoard } from "./board.js";
import { button, byId, fill, html, keepingFocus, show } from "./dom.js";
import { text } from "./language.js";
import { beats, gliding, pause } from "./motion.js";
import * as panels from "./panels.js";
import { remember } from "./settings.js";

export class Game {
  /** `app` opens other screens; `state` is the server's reply. */
  constructor(app, state) {
    Object.assign(this, { app, state, hint: null, busy: false });
    this.shown = state.frames.length - 1;
    this.scene = state.frames[this.shown];
    remember({ game: state.id });
  }

  get open() {
    return this.app.screen === this;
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
    if (this.app.usesKeyboard) (this.pickable()[0] ?? byId("go-on"))?.focus({ preventScroll: true });
  }

  /** Make one request at a time. If it fails, show the game as the server has it. */
  send(request, first) {
    if (this.busy) return undefined;
    return reporting(async () => {
      this.busy = true;
      byId("table").setAttribute("aria-busy", true);
      try {
        this.state = await request();
      } catch (error) {
        this.state = await api.game(this.state.id).catch(() => this.state);
        first = this.state.frames.length - 1;
        throw error;
      } finally {
        if (this.open) await this.playFrom(first);
      }
    })();
  }

  pick = (card) => this.send(() => api.move(this.state, card), this.shown);

  nextDeal = () => this.send(() => api.nextDeal(this.state), 0);

  askHint = reporting(async () => {
    if (this.busy || !this.state.moves.length) return;
    const hint = this.hint ? null : await api.hint(this.state);
    if (!this.open || this.busy || (hint && hint.version !== this.state.version)) return;
    this.hint = hint;
    this.draw();
  });

  pickable = () => [...byId("table").querySelectorAll("button.card")];

  press(key) {
    const cards = this.pickable();
    const index = cards.indexOf(document.activeElement);
    if (key === "ArrowRight") cards[(index + 1) % cards.length]?.focus();
    else if (key === "ArrowLeft") cards.at(Math.max(index, 0) - 1)?.focus();
    else if (key.toLowerCase() === "h") this.askHint();
    else return false;
    return true;
  }

  draw() {
    const { state, scene, hint, busy } = this;
    const moves = busy ? [] : state.moves;
    keepingFocus(() => {
      byId("table").setAttribute("aria-busy", busy);
      drawBoard(state, scene, state.you, { moves, pick: this.pick, advice: hint?.moves });
      fill(byId("prompt"), this.prompt());
      fill(byId("actions"), button("hint", text.hint, this.askHint, { disabled: !moves.length, "aria-pressed": String(Boolean(hint)) }));
      fill(byId("status"), panels.status(state, scene));
      show("advice", hint && panels.advice(state.adviser, hint.moves, hint.method, scene.pending));
      show("review", null);
      show("log", panels.log(state, state.frames.slice(0, this.shown + 1)));
      show("result", !busy && state.result && panels.result(state, this.endButtons()));
    });
  }

  prompt() {
    const { state, scene } = this;
    if (this.busy) return scene.play && panels.announce(state, scene.play);
    if (state.result) return text.dealOver;
    if (!scene.pending) return text.yourTurn;
    return state.moves.some(({ card }) => card === scene.pending) ? text.chooseOrLeave : text.choose;
  }

  endButtons() {
    const { id, match, finished, you } = this.state;
    const goesOn = match && !match.winners;
    return [
      button("go-on", goesOn ? text.nextDeal : text.playAgain, goesOn ? this.nextDeal : () => this.app.start(this.state.setup), { class: "primary" }),
      button("start-review", text.review, () => this.app.replay({ game: id, deal: finished, seat: you })),
      html("a", { id: "save", class: "button", href: api.recordAddress(id), download: true }, text.saveRecord),
    ];
  }
}
