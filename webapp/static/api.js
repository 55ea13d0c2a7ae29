// Calls the API as the signed-in user.

export const ROOT = document.querySelector(".brand").pathname;
export const UNREACHABLE = "reelq cannot be reached. It may have been stopped, or the network is down.";

// Throws an error with words for the user, and with the answer's `status` if there was one.
export async function call(method, path, body) {
  const isJson = body && !(body instanceof FormData);
  const options = isJson ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : { body };
  const response = await fetch(path, { method, ...options }).catch(() => null);
  if (response?.ok) return;
  // An answer that is not JSON comes from a proxy that has nobody behind it.
  const answer = await response?.json().catch(() => null);
  throw Object.assign(new Error(answer?.error?.message ?? UNREACHABLE), { status: response?.status });
}
