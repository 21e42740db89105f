// Showing a play at a pace that can be followed.

import { byId } from "./dom.js";

const GLIDE = 340; // milliseconds at the normal pace, as are the pauses below
const STILL = matchMedia("(prefers-reduced-motion: reduce)");

const pace = () => Number(byId("pace").value);

export const pause = (milliseconds) =>
  new Promise((resolve) => (pace() ? setTimeout(resolve, milliseconds * pace()) : resolve()));

const cardsInView = () => [...byId("table").querySelectorAll("[data-card]")];

/** Run `draw`, and glide each card from where it was; a card that was hidden comes from `source`. */
export function gliding(draw, source) {
  if (!pace() || STILL.matches) return draw();
  const before = new Map(cardsInView().map((node) => [node.dataset.card, node.getBoundingClientRect()]));
  const hiddenAt = byId(source)?.lastElementChild?.getBoundingClientRect();
  draw();
  const journeys = cardsInView().map((node) => [node, before.get(node.dataset.card) ?? hiddenAt, node.getBoundingClientRect()]);
  for (const [node, from, to] of journeys) {
    if (!from?.width || !to.width) continue;
    const x = from.left + from.width / 2 - (to.left + to.width / 2);
    const y = from.top + from.height / 2 - (to.top + to.height / 2);
    const distance = Math.hypot(x, y);
    if (distance < 1) continue;
    const zIndex = distance > 120 ? 5 : 1;
    const edgeOn = before.has(node.dataset.card) ? "" : "rotateY(90deg)";
    node.animate(
      [
        { transform: `translate(${x}px, ${y}px) scale(${from.width / to.width}) ${edgeOn}`, zIndex },
        { transform: "none", zIndex },
      ],
      { duration: GLIDE * pace(), easing: "cubic-bezier(.3, .7, .3, 1)" },
    );
  }
}

/** The scenes that lead from one frame to the next: shown, laid on its capture, and put away. */
export function beats(before, after, you) {
  const { seat, card, flipped, took, points, payment } = after.play;
  const source = flipped ? "stack" : `held-${seat}`;
  const inTheAir = { ...before, play: after.play, hands: after.hands, stock: after.stock, bottom: after.bottom };
  const ownChoice = seat === you && !flipped;
  if (after.pending) return [{ scene: after, source, hold: seat === you ? GLIDE : 750 }];
  return [
    !ownChoice && !before.pending && { scene: { ...inTheAir, pending: card }, source, hold: 750 },
    took.length > 0 && { scene: { ...inTheAir, pending: null, taker: card, taking: took }, hold: 520 },
    { scene: { ...after, seat, gain: { seat, points: points + payment * (after.scores.length - 1) } }, hold: 480 },
  ].filter(Boolean);
}
