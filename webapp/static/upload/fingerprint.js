// Tells one file from another, so that no upload resumes another file's.

const SAMPLES = 64;
const SAMPLE_BYTES = 65536;

// Cameras that run side by side write files of one name, size and time, so the content counts too:
// all of a small file, and samples from all over a large one. `path` is its place in a dropped folder.
export async function fingerprint(file, path) {
  const stride = Math.max(SAMPLE_BYTES, Math.floor((file.size - SAMPLE_BYTES) / (SAMPLES - 1)));
  let [first, second] = [0x811c9dc5, 0];
  for (let at = 0; at < file.size; at += stride) {
    // `crypto.subtle` exists only over TLS and on loopback, so these are two plain multiplicative hashes.
    for (const byte of new Uint8Array(await file.slice(at, at + SAMPLE_BYTES).arrayBuffer())) {
      first = Math.imul(first ^ byte, 0x01000193);
      second = (Math.imul(second, 65599) + byte) | 0;
    }
  }
  return [path, file.size, file.lastModified, first, second].join(" ");
}
