// A finished deal with all hands open: stepping through it, and the review of one player's moves.

import { api } from "./api.js";
import { beliefsPanel } from "./beliefs.js";
import { drawBoard, nameOf } from "./board.js";
import { button, byId, fill, html, keepingFocus, lastWins, note, select, show, signed } from "./dom.js";
import { text } from "./language.js";
import { browse } from "./listing.js";
import { gliding } from "./motion.js";
import { badLines, reporting, showRefusal } from "./notices.js";
import * as panels from "./panels.js";
import { arriveAt } from "./recent.js";
import { reviewPanel } from "./review.js";

const within = (value, last) => Math.max(0, Math.min(Math.trunc(Number(value)) || 0, last));

export class Replay {
  constructor(app, deal, { seat, step }) {
    Object.assign(this, { app, deal, review: null, busy: true, nextReview: lastWins() });
    this.seat = within(seat ?? deal.seat, deal.names.length - 1);
    this.step = within(step, deal.frames.length - 1);
  }

  get open() {
    return this.app.screen === this;
  }

  get place() {
    return { game: this.deal.id, deal: this.deal.number, seat: this.seat, step: this.step };
  }

  async begin() {
    this.draw();
    await this.reviewSeat(this.seat).finally(() => void this.checkFile().catch(showRefusal));
  }

  async reviewSeat(seat) {
    const isLast = this.nextReview();
    const settle = (review, busy) => {
      if (!this.open || !isLast()) return;
      Object.assign(this, { seat, review, busy });
      this.drawReview();
    };
    settle(null, true);
    try {
      settle(await api.review(this.deal.id, this.deal.number, seat), false);
    } catch (error) {
      settle(null, false);
      throw error;
    }
  }

  /** The server checks a large file's games against the rules a part at a time, while they are looked at. */
  async checkFile() {
    const { deal } = this;
    while (this.open && deal.file && deal.file.checked < deal.file.size) {
      const before = deal.file.bad_lines;
      deal.file = (await api.check(deal.id)).file;
      if (this.open) this.drawFile(deal.file.bad_lines !== before);
    }
  }

  goTo = (step) => {
    this.step = within(step, this.deal.frames.length - 1);
    gliding(() => keepingFocus(() => this.drawPosition()));
  };

  /** On a phone the review lies below the table, so the table is brought into view. */
  jumpTo = (step) => {
    this.goTo(step);
    byId("table").scrollIntoView({ block: "nearest" });
  };

  press(key) {
    const step = { ArrowLeft: this.step - 1, ArrowRight: this.step + 1, Home: 0, End: this.deal.frames.length }[key];
    if (step !== undefined) this.goTo(step);
    return step !== undefined;
  }

  /** The controls are drawn once, because a slider that is replaced cannot be dragged, and a menu closes. */
  draw() {
    const { deal } = this;
    const last = deal.frames.length - 1;
    const stepper = (id, sign, target) => button(id, sign, () => this.goTo(target()), { "aria-label": text[id] });
    keepingFocus(() => {
      fill(byId("actions"),
        stepper("first", "«", () => 0),
        stepper("previous", "‹", () => this.step - 1),
        html("input", { id: "position", type: "range", max: last, "aria-label": text.position, oninput: ({ target }) => this.goTo(target.value) }),
        stepper("next", "›", () => this.step + 1),
        stepper("last", "»", () => last));
      show("selectors", this.selectors());
      this.drawFile(true);
      this.drawReview();
    });
  }

  drawFile(withProblems) {
    const { file } = this.deal;
    if (withProblems) show("bad-lines", file?.bad_lines > 0 && badLines(file));
    if (!file) return;
    fill(byId("all-games"), text.allGames(file.games));
    show("checking", file.checked < file.size && text.checking(file.checked, file.size));
  }

  drawReview() {
    const { deal, review, busy } = this;
    byId("table").setAttribute("aria-busy", busy);
    show("review", review ? reviewPanel(deal, review, this.jumpTo) : busy && html("p", { class: "note thinking" }, text.reviewing));
    keepingFocus(() => this.drawPosition());
  }

  drawPosition() {
    const { deal, review, seat, step } = this;
    const frame = deal.frames[step];
    const decision = review?.decisions.find((candidate) => candidate.moment === step);
    if (!this.app.leaving) arriveAt(this.place);
    byId("position").value = step;
    drawBoard(deal, frame, seat, { moves: decision?.moves, advice: decision?.moves, chosen: decision?.card });
    fill(byId("prompt"), frame.play ? panels.announce(deal, frame.play) : text.toMove(nameOf(deal, frame.seat)));
    fill(byId("status"), panels.status(deal, frame));
    show("advice", decision && panels.advice(deal, decision.moves, review.method, frame.pending));
    show("beliefs", decision && beliefsPanel(deal, decision.beliefs, review.method, frame, seat));
    show("log", panels.log(deal, deal.frames.slice(0, step + 1), this.costOfFrame));
    show("result", frame.seat === null && panels.result(deal));
  }

  costOfFrame = (index) => {
    const { decisions = [], costliest } = this.review ?? {};
    const first = this.deal.frames[index - 1].pending ? index - 2 : index - 1;
    const leading = decisions.filter(({ moment }) => first <= moment && moment < index && costliest.includes(moment));
    const cost = leading.reduce((total, decision) => total + decision.cost, 0);
    return cost > 0 && html("span", { class: "cost" }, signed(-cost));
  };

  selectors() {
    const { deal, app } = this;
    const open = (number, view) => app.replay({ game: deal.id, deal: number, ...view });
    // While another deal is on its way, the seat is meant for that one.
    const changeSeat = (seat) => (app.leaving ? open(byId("deal-number")?.value ?? deal.number, { seat }) : reporting(() => this.reviewSeat(seat))());
    const games = new Map(deal.file
      ? deal.nearby.map((game) => [game.number, `${text.gameOf(game.number, game.deal)}: ${game.labels.join(" – ")}`])
      : Array.from({ length: deal.finished }, (_, index) => [index + 1, text.dealOf(index + 1)]));
    return [
      deal.file && note(html("bdi", {}, deal.file.name), " ", html("span", { id: "checking" })),
      html("div", { class: "selectors" },
        games.size > 1 && select("deal-number", [...games.keys()], (number) => games.get(number), deal.number, open, { "aria-label": text.game }),
        select("reviewed", [...deal.names.keys()], (seat) => nameOf(deal, seat), this.seat, changeSeat, { "aria-label": text.reviewFor }),
        deal.file
          ? button("all-games", null, reporting(() => browse(deal, (number, seat) => open(number, { seat }))))
          : button("back", text.backToGame, () => app.resume(deal.id)),
        panels.saveButton("save", deal)),
    ];
  }
}
