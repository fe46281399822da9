"use strict";
const bar = document.querySelector("nav");
const [filter, count, unfold] = bar.children;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// An item matches by its own words and by the heading above it.
const items = all("article, tbody tr").map((element) => {
  const heading = element.closest("section").querySelector(":scope > h2")?.textContent ?? "";
  const own = [...element.children].map((each) => each.textContent).join(" ");
  return { element, text: `${heading} ${own}`.toLowerCase() };
});
const groups = all("tbody, .table, .long, .fold, section")
  .map((element) => ({ element, members: all("article, tbody tr", element) }))
  .filter(({ members }) => members.length);

function show(element, isShown) {
  if (element.hidden === isShown) element.hidden = !isShown;
}

filter.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const { element, text } of items) show(element, words.every((word) => text.includes(word)));
  for (const { element, members } of groups) {
    show(element, members.some((each) => !each.hidden));
    if (words.length && element.matches(".fold")) element.open = true;
  }
  count.value = words.length ? `${items.filter(({ element }) => !element.hidden).length} of ${items.length}` : "";
  scrollTo(0, 0);
});

unfold.addEventListener("click", () => {
  const opens = unfold.textContent === "Unfold all";
  for (const each of all("details")) each.open = opens;
  unfold.textContent = opens ? "Fold all" : "Unfold all";
});

filter.hidden = items.length < 10;
unfold.hidden = !document.querySelector("details");
bar.hidden = filter.hidden && unfold.hidden;
