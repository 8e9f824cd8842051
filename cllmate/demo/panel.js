// What each panel of HTML does in the browser. Gradio provides `element`, `watch` and `trigger`.
watch("value", () => {
  element.querySelector("[data-reveal]")?.scrollIntoView({ block: "nearest" });
  const query = element.querySelector("[data-address]")?.dataset.address;
  if (query !== undefined) history.replaceState(null, "", `${location.pathname}?${query}`);
});
element.addEventListener("click", ({ target, offsetX, offsetY }) => {
  const scale = target.naturalWidth / target.clientWidth;
  if (target.matches("img.cl-clickable")) trigger("click", { pixel: [offsetX * scale, offsetY * scale] });
});
