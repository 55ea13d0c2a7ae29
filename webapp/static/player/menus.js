// Fills one of the settings menus. With fewer than two labels there is no choice, and no menu.
export function offer(player, name, labels, chosen, choose) {
  const entry = player.querySelector(`[data-menu=${name}]`);
  const menu = entry.querySelector("media-chrome-menu");
  entry.slot = labels.length > 1 ? "" : "unused";
  menu.onchange = null;
  if (JSON.stringify(menu.items.map((item) => item.text)) !== JSON.stringify(labels)) {
    menu.items.forEach((item) => item.remove());
    menu.append(...labels.map(menuItem));
  }
  menu.value = String(chosen);
  menu.onchange = () => choose(Number(menu.value));
}

function menuItem(label, number) {
  const item = document.createElement("media-chrome-menu-item");
  item.type = "radio";
  item.value = number;
  item.textContent = label;
  return item;
}

// Closes the settings after a choice. Media Chrome would return to the top menu, which on a phone covers the picture.
export function closeAfterAChoice(player) {
  const settings = player.querySelector("media-settings-menu");
  const close = (event) => {
    const { key } = event;
    const choice = event.composedPath().find(({ role }) => role === "menuitemradio");
    if (!choice || ![undefined, "Enter", " "].includes(key)) return;
    // Choosing the current chapter fires no change event, but must still seek to the chapter's start.
    if (choice.checked && choice.closest("[data-menu=chapters]")) choice.parentElement.onchange();
    setTimeout(() => {
      settings.hidden = true;
      player.querySelector(key ? "media-settings-menu-button" : "video").focus({ preventScroll: true });
    });
  };
  for (const type of ["click", "keydown"]) settings.addEventListener(type, close, true);
}
