// Draws each map's points under its axes, names the one under the pointer, and changes colours.
// Whatever came from the user's data goes into the page as text, and never as markup.

const HOVER_RADIUS = 14; // pixels from the pointer, within which a point is named
const FIRST_CODE = "A".charCodeAt(0); // a point's class is a letter

function element(tag, text) {
  const node = document.createElement(tag);
  node.textContent = text;
  return node;
}

function startMap(root) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const choice = root.querySelector("select");
  const plot = root.querySelector(".plot");
  const canvas = root.querySelector("canvas");
  const key = root.querySelector(".key");
  const tip = root.querySelector(".tip");
  const mark = root.querySelector(".mark");

  const colouring = () => data.colourings[choice.selectedIndex];
  const classOf = (point) => colouring().classes.charCodeAt(point) - FIRST_CODE;

  function drawPoints() {
    canvas.width = plot.clientWidth * devicePixelRatio;
    canvas.height = plot.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    const radius = Math.max(data.radius * canvas.width, devicePixelRatio);
    const colours = colouring().colours;
    data.x.forEach((x, point) => {
      context.fillStyle = colours[classOf(point)];
      context.beginPath();
      context.arc(x * canvas.width, data.y[point] * canvas.height, radius, 0, 2 * Math.PI);
      context.fill();
    });
  }

  function drawKey() {
    const { labels, colours } = colouring();
    key.replaceChildren();
    labels.forEach((label, index) => {
      if (!label) return;
      const entry = element("li", label);
      entry.style.setProperty("--colour", colours[index]);
      key.append(entry);
    });
  }

  function nearestPoint(event) {
    const box = plot.getBoundingClientRect();
    let nearest = -1;
    let least = HOVER_RADIUS;
    data.x.forEach((x, point) => {
      const across = box.left + x * box.width - event.clientX;
      const down = box.top + data.y[point] * box.height - event.clientY;
      const distance = Math.hypot(across, down);
      if (distance <= least) {
        nearest = point;
        least = distance;
      }
    });
    return nearest;
  }

  function namePoint(point) {
    tip.hidden = mark.hidden = point < 0;
    if (point < 0) return;
    const { name, labels } = colouring();
    const label = labels[classOf(point)];
    tip.replaceChildren(element("strong", data.names[point]));
    if (label) tip.append(element("div", `${name}: ${label}`));
    for (const moved of [tip, mark]) {
      moved.style.left = `${100 * data.x[point]}%`;
      moved.style.top = `${100 * data.y[point]}%`;
    }
    tip.classList.toggle("leftward", data.x[point] > 0.5);
  }

  choice.append(...data.colourings.map(({ name }) => element("option", name)));
  choice.addEventListener("change", () => {
    drawKey();
    drawPoints();
  });
  for (const type of ["pointermove", "pointerdown"]) {
    plot.addEventListener(type, (event) => namePoint(nearestPoint(event)));
  }
  plot.addEventListener("mouseleave", () => namePoint(-1));
  root.hidden = false;
  drawKey();
  new ResizeObserver(drawPoints).observe(plot);
}

document.querySelectorAll(".map").forEach(startMap);
