// DOM helpers. Names from a profile are only inserted as text nodes.

/** @param {string} id */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const getInput = (id) => /** @type {HTMLInputElement} */ (getElement(id));
/** @param {string} id */
export const getCanvas = (id) => /** @type {HTMLCanvasElement} */ (getElement(id));
/** @param {HTMLCanvasElement} canvas */
export const getContext = (canvas) =>
  /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @param {string} name */
export const getStyleValue = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name);

/**
 * Returns a cleared context for `canvas` that draws in CSS pixels at the device resolution.
 *
 * @param {HTMLCanvasElement} canvas
 */
export function prepareCanvas(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = getContext(canvas);
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/**
 * Calls `onDrag` with the start and the current position while the pointer is pressed and has moved.
 *
 * @typedef {{x: number, y: number}} Point
 * @param {HTMLElement} element
 * @param {(start: Point, end: Point, isFinished: boolean) => void} onDrag
 * @param {(point: Point) => void} onClick
 */
export function addDragListener(element, onDrag, onClick) {
  const DRAG_THRESHOLD = 3;
  let start = { x: 0, y: 0 };
  let isDragging = false;
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    start = { x: event.offsetX, y: event.offsetY };
    isDragging = false;
  });
  /** @param {PointerEvent} event */
  const handleMove = ({ pointerId, offsetX: x, offsetY: y, type }) => {
    if (!element.hasPointerCapture(pointerId)) return;
    isDragging ||= Math.hypot(x - start.x, y - start.y) >= DRAG_THRESHOLD;
    if (isDragging) onDrag(start, { x, y }, type === "pointerup");
    else if (type === "pointerup") onClick(start);
  };
  element.addEventListener("pointermove", handleMove);
  element.addEventListener("pointerup", handleMove);
}

/** @type {(value: number, min: number, max: number) => number} */
export const clamp = (value, min, max) => Math.max(Math.min(value, max), min);
