// A finished deal with all hands open: stepping through it, and the review of one player's moves.

import { api, reporting } from "./api.js";
import { drawBoard, nameOf } from "./board.js";
import { button, byId, fill, html, keepingFocus, show, signed } from "./dom.js";
import { text } from "./language.js";
import { gliding } from "./motion.js";
import * as panels from "./panels.js";
import { reviewPanel } from "./review.js";
import { remember } from "./settings.js";

const within = (value, last) => Math.max(0, Math.min(Math.trunc(Number(value)) || 0, last));

export class Replay {
  constructor(app, deal, { seat, step }) {
    Object.assign(this, { app, deal, review: null, busy: true });
    this.seat = within(seat ?? deal.you, deal.names.length - 1);
    this.step = within(step, deal.frames.length - 1);
  }

  loadReview = reporting(async () => {
    try {
      this.review = await api.review(this.deal.id, this.deal.number, this.seat);
    } finally {
      this.busy = false;
      if (this.app.screen === this) this.draw();
    }
  });

  goTo = (step) => {
    this.step = within(step, this.deal.frames.length - 1);
    gliding(() => this.drawPosition());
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

  /** The controls are drawn once, because a slider that is replaced cannot be dragged. */
  draw() {
    const { deal, review } = this;
    const last = deal.frames.length - 1;
    const stepper = (id, sign, target) => button(id, sign, () => this.goTo(target()), { "aria-label": text[id] });
    keepingFocus(() => {
      byId("table").setAttribute("aria-busy", this.busy);
      fill(byId("actions"),
        stepper("first", "«", () => 0),
        stepper("previous", "‹", () => this.step - 1),
        html("input", { id: "position", type: "range", max: last, "aria-label": text.position, oninput: ({ target }) => this.goTo(target.value) }),
        stepper("next", "›", () => this.step + 1),
        stepper("last", "»", () => last));
      show("review", [this.selectors(), review ? reviewPanel(deal, review, this.jumpTo) : this.busy && panels.note(text.reviewing)]);
      this.drawPosition();
    });
  }

  drawPosition() {
    const { deal, review, seat, step } = this;
    const frame = deal.frames[step];
    const decision = review?.decisions.find((candidate) => candidate.moment === step);
    remember({ game: deal.id, deal: deal.number, seat, step });
    byId("position").value = step;
    drawBoard(deal, frame, seat, { moves: decision?.moves, advice: decision?.moves, chosen: decision?.card });
    fill(byId("prompt"), frame.play ? panels.announce(deal, frame.play) : text.toMove(nameOf(deal, frame.seat)));
    fill(byId("status"), panels.status(deal, frame));
    show("advice", decision && panels.advice(deal.adviser, decision.moves, review.method, frame.pending));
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
    const open = (changes) => app.replay({ game: deal.id, deal: deal.number, seat: this.seat, ...changes });
    const select = (id, label, labels, chosen, change) =>
      html("select", { id, "aria-label": label, onchange: ({ target }) => change(target.selectedIndex) },
        labels.map((item, index) => html("option", { selected: index === chosen }, item)));
    const numbers = Array.from({ length: deal.finished }, (_, index) => text.dealOf(index + 1));
    const names = deal.names.map((_, seat) => nameOf(deal, seat));
    return html("div", { class: "selectors" },
      select("reviewed", text.reviewFor, names, this.seat, (seat) => open({ seat, step: this.step })),
      deal.finished > 1 && select("deal-number", text.numberOfDeals, numbers, deal.number - 1, (index) => open({ deal: index + 1, seat: undefined })),
      deal.you !== null && button("back", text.backToGame, () => app.resume(deal.id)));
  }
}
