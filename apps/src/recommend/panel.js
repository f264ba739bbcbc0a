// A user's next items with their reasons, beside what is due again and what is rising.

import { segment } from "./kit.js";
import { shopPanel } from "./shop.js";

export default function panel(place, summary) {
  return shopPanel(place, summary, {
    events: { View: () => "view", Buy: () => "buy", Dislike: () => "dislike" },
    query: "explain=true",
    lists: [
      { id: "again", title: "Due again", path: (user) => `/again/${segment(user)}` },
      { id: "trending", title: "Trending", path: () => "/trending" },
    ],
  });
}
