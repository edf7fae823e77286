// A pad to draw on. Sets of handwriting scale each sample into a box and centre its mass, and a
// model that learned from one reads little else, so the strokes are drawn again in that way.
const BOX = 20 / 28; // of the image's sides
const PEN = 2.5 / 28;
const PAD_WIDTH = 560;
const FINER = 8; // strokes are drawn this much larger, and then averaged down

export class Pad {
  strokes = [];

  /** `changed` is called after each stroke. */
  constructor(canvas, { width, height, darkInk }, changed) {
    Object.assign(this, { canvas, width, height, darkInk, changed });
    canvas.width = PAD_WIDTH;
    canvas.height = Math.round((PAD_WIDTH * height) / width);
    const extend = (event) => {
      const scale = canvas.width / canvas.clientWidth;
      this.strokes.at(-1).push([event.offsetX * scale, event.offsetY * scale]);
      this.paint();
    };
    canvas.onpointerdown = (event) => {
      if (!event.isPrimary || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.strokes.push([]);
      extend(event);
    };
    canvas.onpointermove = (event) => {
      if (event.isPrimary && this.strokes.length && canvas.hasPointerCapture(event.pointerId)) {
        extend(event);
      }
    };
    canvas.onlostpointercapture = changed;
    this.paint();
  }

  clear() {
    this.strokes = [];
    this.paint();
  }

  setInk(dark) {
    this.darkInk = dark;
    this.paint();
    if (!this.canvas.hidden) this.changed();
  }

  paint() {
    const context = this.canvas.getContext("2d");
    context.fillStyle = this.darkInk ? "white" : "black";
    context.fillRect(0, 0, this.canvas.width, this.canvas.height);
    context.strokeStyle = this.darkInk ? "black" : "white";
    this.trace(context, PAD_WIDTH / 20, (point) => point);
  }

  trace(context, pen, place) {
    Object.assign(context, { lineWidth: pen, lineCap: "round", lineJoin: "round" });
    context.beginPath();
    for (const stroke of this.strokes) {
      const [x, y] = place(stroke[0]);
      context.moveTo(x - 0.01, y); // a line of no length would leave no dot
      for (const point of stroke) context.lineTo(...place(point));
    }
    context.stroke();
  }

  /** How much of each pixel is inked, with the strokes in their box and that moved by `shift`. */
  ink(shift) {
    const sides = [this.width * FINER, this.height * FINER];
    const pen = PEN * Math.min(...sides);
    const ends = [0, 1].map((axis) => {
      const places = this.strokes.flat().map((point) => point[axis]);
      return [Math.min(...places), Math.max(...places)];
    });
    const scale = Math.min(
      ...ends.map(([low, high], axis) => (BOX * sides[axis] - pen) / Math.max(high - low, 1)),
    );
    const context = new OffscreenCanvas(...sides).getContext("2d");
    this.trace(context, pen, (point) =>
      ends.map(
        ([low, high], axis) =>
          (point[axis] - (low + high) / 2) * scale + sides[axis] / 2 + shift[axis] * FINER,
      ),
    );
    const { data } = context.getImageData(0, 0, ...sides);
    const shares = new Float32Array(this.width * this.height);
    for (let i = 0; i < data.length / 4; i++) {
      const [row, column] = [i / sides[0], i % sides[0]].map((n) => Math.floor(n / FINER));
      shares[row * this.width + column] += data[4 * i + 3] / 255 / FINER ** 2;
    }
    return shares;
  }

  /** Draws what the model should be given on `target`. False if the pad is blank. */
  render(target) {
    if (!this.strokes.length) return false;
    const { width, height } = this;
    let [total, x, y] = [0, 0, 0];
    this.ink([0, 0]).forEach((share, i) => {
      total += share;
      x += share * (i % width);
      y += share * Math.floor(i / width);
    });
    const image = new ImageData(width, height);
    this.ink([width / 2 - x / total, height / 2 - y / total]).forEach((share, i) => {
      const grey = 255 * (this.darkInk ? 1 - share : share);
      image.data.set([grey, grey, grey, 255], 4 * i);
    });
    Object.assign(target, { width, height });
    target.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
    return true;
  }
}
