// A time in a video as people write it: 1:30, 1:02:03 or 0:07.250.

export function written(seconds) {
  const clock = new Date(Math.round(1000 * seconds)).toISOString().slice(11, 23);
  return clock.replace(/^00:0?/, "").replace(/\.0{3}$/, "");
}

export const secondsIn = (clock) => clock.split(":").reduce((seconds, part) => 60 * seconds + Number(part), 0);
