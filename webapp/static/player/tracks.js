// Sets the URL of the <track> with this name, creating the element if needed. A null URL removes the track.
export function setTrack(video, name, url, properties) {
  let element = [...video.querySelectorAll("track")].find(({ dataset }) => dataset.name === name);
  if (!url) return element?.remove();
  if (!element) {
    element = video.appendChild(document.createElement("track"));
    element.dataset.name = name;
  }
  Object.assign(element, properties);
  // Retry a track that failed to load, even if its URL is unchanged.
  if (element.readyState === element.ERROR) element.removeAttribute("src");
  if (element.getAttribute("src") !== url) element.src = url;
  return element;
}
