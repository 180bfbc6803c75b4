// @ts-check
// The one way in which the page makes elements. A string always becomes a text node, never markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function el(tag, className = "", ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} className @param {Node | string} label @param {() => unknown} onclick */
export function button(className, label, onclick) {
  return Object.assign(el("button", className, label), { type: "button", onclick });
}

/** Named numbers, with the zeros dimmed. @param {Record<string, number>} numbers */
export function figures(numbers) {
  return Object.entries(numbers).map(([name, n]) => el("li", n ? "some" : "", el("b", "", `${n}`), ` ${name}`));
}
