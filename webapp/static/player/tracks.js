// Gives the video element's track of this name a new address, making it if need be. Null removes it.
export function setTrack(video, name, url, properties) {
  let element = [...video.querySelectorAll("track")].find(({ dataset }) => dataset.name === name);
  if (!url) return element?.remove();
  if (!element) {
    element = video.appendChild(document.createElement("track"));
    element.dataset.name = name;
  }
  Object.assign(element, properties);
  // One that failed is tried again, though its address is the same.
  if (element.readyState === element.ERROR) element.removeAttribute("src");
  if (element.getAttribute("src") !== url) element.src = url;
  return element;
}
