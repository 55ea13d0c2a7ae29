// A video's whole life, through types that were generated from the API's description.
import { readFileSync } from "node:fs";
import createClient from "openapi-fetch";
import type { paths } from "./reelq.js";

const [baseUrl, token, file] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });

function ok<T>({ data, error }: { data?: T; error?: unknown }): T {
  if (error) throw new Error(JSON.stringify(error));
  return data as T;
}

function form() {
  const body = new FormData();
  body.append("file", new Blob([readFileSync(file)]), "clip.mp4");
  return body;
}

const ticket = ok(await api.POST("/api/tickets", { body: { private: true, profile: ["audio"] } }));
const upload = { body: { file }, bodySerializer: form };
const { id } = ok(await api.POST("/api/tickets/{ticket}", { params: { path: { ticket: ticket.url.split("/").pop()! } }, ...upload }));
const params = { path: { video_id: id } };

async function atRest() {
  for (;;) {
    const video = ok(await api.GET("/api/videos/{video_id}", { params }));
    if (video.error || (video.state === "finished" && !video.revision)) return video;
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}

await atRest();
ok(await api.PATCH("/api/videos/{video_id}", { params, body: { name: "Renamed" } }));
ok(await api.PUT("/api/videos/{video_id}/chapters", { params, body: { chapters: [{ time: 0, title: "One" }] } }));
ok(await api.PUT("/api/videos/{video_id}/source", { params, ...upload }));
ok(await api.PUT("/api/videos/{video_id}/profiles", { params, body: { profile: { extends: "audio", name: "small", audio_kbps: 48 } } }));
const video = await atRest();
ok(await api.DELETE("/api/videos/{video_id}", { params }));
const { response } = await api.GET("/api/videos/{video_id}", { params });
console.log(JSON.stringify([video.name, video.private, video.profiles, Boolean(video.chapters_url), response.status]));
