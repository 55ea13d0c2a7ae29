// Keeps the viewer's preferences in localStorage. Media Chrome saves the volume itself. A browser may deny storage to a
// cross-site iframe, and then nothing is saved.

export function remember(name, value) {
  try {
    localStorage.setItem(`reelq-${name}`, value);
  } catch {}
}

export function recall(name) {
  try {
    return localStorage.getItem(`reelq-${name}`);
  } catch {
    return null;
  }
}
