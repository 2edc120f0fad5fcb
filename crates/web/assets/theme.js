// Light or dark: the system's choice until the visitor makes one. It runs before the page is drawn, so nothing flashes.
"use strict";

{
  const root = document.documentElement;
  root.dataset["theme"] = localStorage.getItem("theme") ?? "";
  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    if (!button) return;
    button.hidden = false;
    button.addEventListener("click", () => {
      const chosen = root.dataset["theme"];
      const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
      root.dataset["theme"] = isDark ? "light" : "dark";
      localStorage.setItem("theme", root.dataset["theme"]);
    });
  });
}
