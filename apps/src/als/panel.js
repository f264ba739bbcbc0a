// A user's recommendations, which change as the user likes items.

import { field } from "./kit.js";
import { shopPanel } from "./shop.js";

export default function panel(place, summary) {
  const strength = field("Strength of a Like", { value: "1" });
  return shopPanel(place, summary, {
    events: { Like: () => strength.input.value },
    fields: [strength],
  });
}
