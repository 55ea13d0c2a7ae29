// Calls the API as the signed-in user.

export const ROOT = document.querySelector(".brand").pathname;
export const UNREACHABLE = "reelq cannot be reached. It may have been stopped, or the network is down.";

// Resolves to the reply's JSON, if it has any. Rejects with an Error that has a message for the user and the reply's `status`.
export async function call(method, path, body, headers = {}) {
  const isJson = body && !(body instanceof FormData);
  const options = isJson ? { body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } } : { body, headers };
  const response = await fetch(path, { method, ...options }).catch(() => null);
  // An error reply that is not JSON comes from a proxy that cannot reach reelq.
  const answer = await response?.json().catch(() => null);
  if (response?.ok) return answer;
  throw Object.assign(new Error(answer?.error?.message ?? UNREACHABLE), { status: response?.status });
}
