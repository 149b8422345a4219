// Refreshes the page in place, shows a banner when the daemon is unreachable, and adds readouts and zoom to the charts.
"use strict";

const REFRESH_INTERVAL_MS = 2000;
const REQUEST_TIMEOUT_MS = 8000;
const MIN_DRAG_PX = 12;
const MAX_SNAP_FRACTION = 1 / 40; // of the plot's width: the cursor snaps to a data point within this distance

let pointerEvent = null; // the last pointer event over the charts
let dragStartX = null;

// Changes only what differs, which preserves the scroll position, the selection, the focus and open <details>.
function patchNode(currentNode, newNode) {
  if (currentNode.nodeName !== newNode.nodeName) return currentNode.replaceWith(newNode);
  if (currentNode.nodeType !== Node.ELEMENT_NODE) {
    if (currentNode.nodeValue !== newNode.nodeValue) currentNode.nodeValue = newNode.nodeValue;
    return;
  }
  if (currentNode.dataset.version && currentNode.dataset.version === newNode.dataset.version) return;
  for (const name of currentNode.getAttributeNames()) {
    if (name !== "open" && !newNode.hasAttribute(name)) currentNode.removeAttribute(name);
  }
  for (const { name, value } of newNode.attributes) {
    if (currentNode.getAttribute(name) !== value) currentNode.setAttribute(name, value);
  }
  const currentChildren = [...currentNode.childNodes];
  const newChildren = [...newNode.childNodes];
  for (const [index, child] of newChildren.entries()) {
    if (currentChildren[index]) patchNode(currentChildren[index], child);
    else currentNode.append(child);
  }
  for (const child of currentChildren.slice(newChildren.length)) child.remove();
}

function setOfflineState(isOffline) {
  const banner = document.getElementById("offline-banner");
  banner.querySelector("time").textContent = document.querySelector("#navbar time").textContent;
  banner.hidden = !isOffline;
  if (isOffline && !document.body.classList.contains("offline")) document.title = `Not answering · ${document.title}`;
  document.body.classList.toggle("offline", isOffline);
}

async function refreshPage() {
  const url = new URL(location);
  const trendsContainer = document.querySelector("[data-version]");
  if (trendsContainer) url.searchParams.set("have", trendsContainer.dataset.version); // omits unchanged trends
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    const newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const id of ["navbar", "main"]) patchNode(document.getElementById(id), newDocument.getElementById(id));
    document.title = newDocument.title;
    setOfflineState(false);
  } catch {
    setOfflineState(true);
  }
  updateReadouts();
  setTimeout(refreshPage, REFRESH_INTERVAL_MS);
}

// Returns the position of `clientX` across the plots, from 0 to 1.
function toPlotFraction(trends, clientX) {
  const plot = trends.querySelector(".plot");
  return Math.min(Math.max((clientX - plot.getBoundingClientRect().left) / plot.clientWidth, 0), 1);
}

function getTimeWindow(trends) {
  const sinceSeconds = Number(trends.dataset.since);
  return { sinceSeconds, durationSeconds: Number(trends.dataset.until) - sinceSeconds };
}

function toUnixSeconds(trends, clientX) {
  const { sinceSeconds, durationSeconds } = getTimeWindow(trends);
  return sinceSeconds + toPlotFraction(trends, clientX) * durationSeconds;
}

// Returns the index and the time of the data point nearest to `clientX`. If none is near, the index is null.
function findCursorPosition(trends, clientX) {
  const pointerSeconds = toUnixSeconds(trends, clientX);
  const timesSeconds = trends.dataset.times.split(";").map(Number);
  const distances = timesSeconds.map((timeSeconds) => Math.abs(timeSeconds - pointerSeconds));
  const pointIndex = distances.indexOf(Math.min(...distances));
  return distances[pointIndex] < MAX_SNAP_FRACTION * getTimeWindow(trends).durationSeconds
    ? { pointIndex, timeSeconds: timesSeconds[pointIndex] }
    : { pointIndex: null, timeSeconds: pointerSeconds };
}

// `data-values` comes from format_readout_values in charts.py.
function formatReadout(chart, pointIndex) {
  const [value, range] = pointIndex === null ? [] : chart.dataset.values.split(";")[pointIndex].split("|");
  return value ? `${value} ${chart.dataset.unit}${range ? ` (${range})` : ""}` : "no reading";
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

function updateReadouts() {
  const trends = document.querySelector(".trends:has(.plot)");
  if (!trends) return;
  trends.classList.toggle("has-pointer", pointerEvent !== null);
  if (!pointerEvent) return;
  const pointerFraction = toPlotFraction(trends, pointerEvent.clientX);
  const dragStartFraction = dragStartX === null ? pointerFraction : toPlotFraction(trends, dragStartX);
  const { sinceSeconds, durationSeconds } = getTimeWindow(trends);
  const { pointIndex, timeSeconds } = findCursorPosition(trends, pointerEvent.clientX);
  const x = `${(100 * (timeSeconds - sinceSeconds)) / durationSeconds}%`;
  const timeText = new Date(1000 * timeSeconds).toUTCString().slice(5, -7);
  const isLeftOfCursor = pointerFraction > 0.6;
  for (const chart of trends.querySelectorAll(".chart")) {
    const valueText = formatReadout(chart, pointIndex);
    const readout = chart.querySelector(".readout");
    readout.textContent = chart.contains(pointerEvent.target) ? `${valueText} · ${timeText}` : valueText;
    setAttributes(readout, { x, dx: isLeftOfCursor ? -8 : 8, "text-anchor": isLeftOfCursor ? "end" : "start" });
    setAttributes(chart.querySelector(".cursor"), { x1: x, x2: x });
    setAttributes(chart.querySelector(".selection"), {
      x: `${100 * Math.min(dragStartFraction, pointerFraction)}%`,
      width: `${100 * Math.abs(pointerFraction - dragStartFraction)}%`,
    });
  }
}

function formatIsoMinute(timeSeconds) {
  return new Date(1000 * timeSeconds).toISOString().slice(0, 16);
}

function zoomToSelection(startX, endX) {
  const trends = document.querySelector(".trends");
  const query = new URLSearchParams({
    name: new URL(location).searchParams.get("name"),
    since: formatIsoMinute(toUnixSeconds(trends, Math.min(startX, endX))),
    until: formatIsoMinute(toUnixSeconds(trends, Math.max(startX, endX)) + 60),
  });
  location.assign(`?${query}#trends`);
}

function handlePointerEvent(event) {
  const chart = event.target.closest?.(".chart");
  if (event.type === "pointerdown" && chart && event.button === 0) dragStartX = event.clientX;
  if (event.type === "pointerup" && dragStartX !== null && Math.abs(event.clientX - dragStartX) > MIN_DRAG_PX) {
    zoomToSelection(dragStartX, event.clientX);
  }
  if (event.type === "pointerup" || event.type === "pointercancel") dragStartX = null;
  pointerEvent = event.type !== "pointercancel" && (chart || dragStartX !== null) ? event : null;
  updateReadouts();
}

for (const eventType of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  document.addEventListener(eventType, handlePointerEvent);
}
setTimeout(refreshPage, REFRESH_INTERVAL_MS);
