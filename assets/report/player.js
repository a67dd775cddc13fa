// Draws a clip and a policy side by side. Lengths are in millimetres, with z up.
"use strict";
const AZIMUTH = 0.45, ELEVATION = 0.2, TILE = 500;

// [right, down, toward the viewer], for a camera that follows `root`.
function project([x, y, z], root) {
  const dx = x - root[0], dy = y - root[1];
  const right = dx * Math.cos(AZIMUTH) + dy * Math.sin(AZIMUTH);
  const near = dx * Math.sin(AZIMUTH) - dy * Math.cos(AZIMUTH);
  return [right, near * Math.sin(ELEVATION) - z * Math.cos(ELEVATION), near];
}

function trace(pen, points) {
  pen.beginPath();
  for (const [x, y] of [...points, points[0]]) pen.lineTo(x, y);
}

function drawFloor(pen, root) {
  const [column, row] = [0, 1].map(axis => Math.round(root[axis] / TILE));
  for (let i = column - 5; i < column + 5; i++) {
    for (let j = row - 4; j < row + 4; j++) {
      pen.fillStyle = (i + j) % 2 ? "#cfd6df" : "#dde3ea";
      const corners = [[i, j], [i + 1, j], [i + 1, j + 1], [i, j + 1]];
      trace(pen, corners.map(([a, b]) => project([a * TILE, b * TILE, 0], root)));
      pen.fill();
    }
  }
}

// The hull of some balls is covered by the triangles between them, drawn with a thick round pen.
function drawHull(pen, points, radius, colour) {
  pen.fillStyle = pen.strokeStyle = colour;
  pen.lineWidth = 2 * radius + 4;
  points.forEach((a, i) => points.slice(i).forEach((b, j) => points.slice(i + j).forEach(c => {
    trace(pen, [a, [b[0] + 0.1, b[1]], c]);
    pen.fill();
    pen.stroke();
  })));
}

function draw(canvas, shapes, frame, height) {
  const pen = canvas.getContext("2d"), scale = 0.72 * canvas.height / height, root = frame[0];
  pen.resetTransform();
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.setTransform(scale, 0, 0, scale, canvas.width / 2, 0.86 * canvas.height);
  pen.lineCap = pen.lineJoin = "round";
  drawFloor(pen, root);
  for (const {balls, radius} of shapes) {
    const shadow = balls.map(ball => project([frame[ball][0], frame[ball][1], 0], root));
    drawHull(pen, shadow, radius * Math.sin(ELEVATION), "#b4bdc9");
  }
  const placed = shapes.map(shape => {
    const points = shape.balls.map(ball => project(frame[ball], root));
    return {...shape, points, near: points.reduce((sum, p) => sum + p[2], 0) / points.length};
  });
  for (const {points, radius, colour} of placed.sort((a, b) => a.near - b.near)) {
    drawHull(pen, points, radius + 4, `rgb(${colour.map(value => 0.6 * value)})`);
    drawHull(pen, points, radius, `rgb(${colour})`);
  }
}

for (const player of document.querySelectorAll(".player")) {
  const {fps, shapes, clip, policy} = JSON.parse(player.querySelector("script").textContent);
  const [left, right] = player.querySelectorAll("canvas");
  const button = player.querySelector("button"), time = player.querySelector("input");
  const height = clip.flat().reduce((top, point) => Math.max(top, point[2]), 300);
  let playing = true;

  function show() {
    const frame = Number(time.value), last = policy.length - 1;
    draw(left, shapes, clip[frame], height);
    if (last >= 0) draw(right, shapes, policy[Math.min(frame, last)], height);
    right.nextElementSibling.textContent =
      frame > last ? `Policy: it fell after ${(policy.length / fps).toFixed(1)} s` : "Policy";
  }

  function play(on) {
    playing = on;
    button.textContent = on ? "Pause" : "Play";
  }

  time.max = Math.min(clip.length - 1, policy.length + fps);
  time.oninput = () => { play(false); show(); };
  button.onclick = () => play(!playing);
  setInterval(() => {
    const {top, bottom} = player.getBoundingClientRect();
    if (!playing || bottom < 0 || top > innerHeight) return;
    time.value = (Number(time.value) + 1) % (Number(time.max) + 1);
    show();
  }, 1000 / fps);
  show();
}
