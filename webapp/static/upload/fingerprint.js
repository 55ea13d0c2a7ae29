// Fingerprints a file, so that an upload never resumes the upload of a different file.

const SAMPLES = 64;
const SAMPLE_BYTES = 65536;

// Cameras that record side by side write files with the same name, size and time, so the content is hashed too: all of a small
// file, and evenly spaced samples of a large one. `path` is the file's path in a dropped folder.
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
