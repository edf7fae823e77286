// Pictures and noise as the model takes them. The model itself scales and crops a picture.
const MOST_PIXELS = 4096 * 4096; // the largest canvas that every browser has

/** Draws a file on the canvas: upright, with its colours as stored, and white where it is clear. */
export async function decode(file, canvas) {
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  });
  const scale = Math.min(1, Math.sqrt(MOST_PIXELS / (bitmap.width * bitmap.height)));
  canvas.width = Math.floor(bitmap.width * scale);
  canvas.height = Math.floor(bitmap.height * scale);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  bitmap.close();
}

/** The canvas as bytes [height, width, channels]: RGB, or grey by Pillow's weights. */
export function pixels(canvas, channels) {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const bytes = new Uint8Array((data.length / 4) * channels);
  for (let from = 0, to = 0; from < data.length; from += 4) {
    if (channels === 1) {
      bytes[to++] = Math.round(0.299 * data[from] + 0.587 * data[from + 1] + 0.114 * data[from + 2]);
    } else {
      for (let channel = 0; channel < 3; channel++) bytes[to++] = data[from + channel];
    }
  }
  return bytes;
}

const DISTRIBUTIONS = {
  uniform: () => Math.floor(Math.random() * 2 ** 24) / 2 ** 24, // still below 1 in float32
  normal: () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random()),
};

export function noise({ shape, distribution }) {
  const length = shape.reduce((product, size) => product * size, 1);
  return Float32Array.from({ length }, DISTRIBUTIONS[distribution]);
}
