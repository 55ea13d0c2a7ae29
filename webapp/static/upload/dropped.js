// Lists the files of a drag and drop, each with its path. A folder is searched for videos, as by `reelq import`.

// The browser invalidates the items when the drop event ends, so they are read before the first await.
export async function droppedFiles({ items }, notVideo) {
  const dropped = [...items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = [];
  const emptyFolders = [];
  for (const [entry, file] of dropped) {
    const found = entry?.isDirectory ? await videosIn(entry, notVideo) : [{ file, path: file.name }];
    files.push(...found);
    if (!found.length) emptyFolders.push(entry.name);
  }
  return { files, emptyFolders };
}

async function videosIn(folder, notVideo) {
  const files = [];
  for (const entry of await entriesOf(folder)) {
    if (entry.name.startsWith(".")) continue;
    if (entry.isDirectory) files.push(...(await videosIn(entry, notVideo)));
    else if (!notVideo.test(entry.name)) files.push({ file: await fileOf(entry), path: entry.fullPath.slice(1) });
  }
  return files;
}

const fileOf = (entry) => new Promise((...settle) => entry.file(...settle));

async function entriesOf(folder) {
  const [reader, entries] = [folder.createReader(), []];
  // readEntries returns only about 100 entries per call.
  for (let more; (more = await new Promise((...settle) => reader.readEntries(...settle))).length; ) entries.push(...more);
  return entries.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
}
