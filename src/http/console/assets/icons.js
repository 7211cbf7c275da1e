// Line icons on a grid of 24, and the SVG elements that they and the plots are made of.

const PATHS = {
  chat: "M4 6a2 2 0 0 1 2-2h12a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2H9l-5 4z",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l2 3h4l2-3h5",
  branch: "M7 8v8M17 10c0 4-10 2-10 6M7 4a2 2 0 1 0 .01 0M7 16a2 2 0 1 0 .01 0M17 6a2 2 0 1 0 .01 0",
  pull: "M6 8v8M18 16V9a3 3 0 0 0-3-3h-3M14 3l-3 3 3 3M6 4a2 2 0 1 0 .01 0M6 16a2 2 0 1 0 .01 0M18 16a2 2 0 1 0 .01 0",
  pulse: "M3 12h4l3-8 4 16 3-8h4",
  flag: "M5 21V4h13l-3 4.5 3 4.5H5",
  theme: "M12 3a9 9 0 1 0 .01 0M12 3v18M12 9l5-4M12 15l8-6M13 20l8-6",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 13l4 4L19 7",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  clip: "M19 12l-7 7a5 5 0 0 1-7-7l8-8a3.4 3.4 0 0 1 5 5l-8 8a1.7 1.7 0 0 1-2.5-2.5L14 8",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  search: "M11 4a7 7 0 1 0 .01 0M16 16l5 5",
  refresh: "M20 12a8 8 0 1 1-3-6.2L20 8M20 3v5h-5",
  more: "M5 11a1 1 0 1 0 .01 0M12 11a1 1 0 1 0 .01 0M19 11a1 1 0 1 0 .01 0",
  shield: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6z",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
};

/** @param {string} tag @param {Record<string, string>} attributes @param {...Element} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {keyof typeof PATHS} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
