// @ts-check
// The one way in which the page makes elements. A string always becomes a text node, except in `markdown`.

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

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

// The content security policy lets markup in through this policy alone.
const policy = /** @type {any} */ (window).trustedTypes?.createPolicy("markdown", { createHTML: String });

/** An agent's text, which the server has rendered and sanitised. @param {string} html */
export function markdown(html) {
  const element = el("div", "text");
  element.innerHTML = policy?.createHTML(html) ?? html;
  return element;
}
