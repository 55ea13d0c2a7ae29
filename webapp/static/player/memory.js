// The viewer's choices. Media Chrome remembers the volume itself.
// A browser may deny storage to a frame from another site, and then nothing is remembered.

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
