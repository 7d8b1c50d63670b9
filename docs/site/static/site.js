// A page of sliders tells its frame how tall it is.
addEventListener("message", ({ source, data }) => {
  for (const frame of document.querySelectorAll("iframe.sliders")) {
    if (frame.contentWindow === source && data.slidersHeight) frame.style.height = `${data.slidersHeight + 4}px`;
  }
});
