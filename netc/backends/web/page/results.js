// Each kind of output as elements. Labels and words only ever become text nodes.
const GUESSES = 5;
const NUMBERS = 32;
const SPECIAL_TOKENS = ["", "<unk>", "", ""];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** From one place's scores. A single unit scores the second of two classes. */
function probabilities(scores, form) {
  if (form === "probabilities") return scores.length === 1 ? [1 - scores[0], scores[0]] : scores;
  const logits = scores.length === 1 ? [0, scores[0]] : scores;
  const most = logits.reduce((a, b) => Math.max(a, b));
  const odds = logits.map((logit) => Math.exp(logit - most));
  const total = odds.reduce((a, b) => a + b);
  return odds.map((odd) => odd / total);
}

function strided(data, start, step, length) {
  return Array.from({ length }, (_, i) => data[start + i * step]);
}

function painted(width, height, colourOf) {
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let i = 0; i < width * height; i++) image.data.set(colourOf(i), 4 * i);
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function bars(labels, shares, colourOf) {
  const ranked = [...shares.keys()].sort((a, b) => shares[b] - shares[a]);
  return ranked.slice(0, GUESSES).map((id) => {
    const label = element("span", { className: "label" }, labels[id]);
    if (colourOf) {
      label.prepend(element("i", { className: "swatch", style: `background: rgb(${colourOf(id)})` }));
    }
    const share = element("span", { className: "share" }, `${(100 * shares[id]).toFixed(1)}%`);
    const bar = element("progress", { value: shares[id] || 0 });
    return element("div", { className: "guess" }, label, share, bar);
  });
}

const KINDS = {
  class: ({ labels, form }, { data }) => bars(labels, probabilities([...data], form)),

  labels({ labels, form }, { data }) {
    return bars(labels, [...data].map((score) => probabilities([score], form)[1]));
  },

  mask({ labels, form, axis }, { data, dims }) {
    const [, height, width] = dims.filter((_, i) => i !== axis);
    const [area, shares] = [height * width, labels.map(() => 0)];
    const colourOf = (id) => [97, 157, 211].map((step) => (40 + id * step) % 256);
    const canvas = painted(width, height, (i) => {
      const [start, step] = axis === 1 ? [i, area] : [i * dims[axis], 1];
      const found = probabilities(strided(data, start, step, dims[axis]), form);
      const id = found.indexOf(Math.max(...found));
      shares[id] += 1 / area;
      return colourOf(id);
    });
    return [canvas, ...bars(labels, shares, colourOf)];
  },

  image({ form, shape: [channels, height, width], black, white }, { data }) {
    const area = height * width;
    const units = data.length / area / channels;
    function grey(i, channel) {
      if (form === "generated") return data[i * channels + channel];
      if (form.endsWith("logits")) {
        const levels = probabilities(strided(data, channel * units * area + i, area, units), form);
        return (255 * levels.reduce((sum, p, level) => sum + p * level, 0)) / (levels.length - 1);
      }
      const [low, high] = [black[channel] ?? black[0], white[channel] ?? white[0]];
      return (255 * (data[channel * area + i] - low)) / (high - low);
    }
    const shown = channels === 1 ? [0, 0, 0] : [...Array(channels).keys()];
    return [painted(width, height, (i) => shown.map((channel) => grey(i, channel)))];
  },

  text({ tokens, vocabulary, needlessSpace, insideWord }, { data }) {
    const pieces = Array.from(data, (id) => SPECIAL_TOKENS[id] ?? vocabulary[id] ?? `#${id}`);
    let text = pieces.filter(Boolean).join(tokens === "word" || tokens === "space" ? " " : "");
    if (tokens === "word") {
      const pattern = (source) => new RegExp(source.replaceAll("\\w", "[\\p{L}\\p{N}_]"), "gu");
      text = text.replace(pattern(needlessSpace), "").replace(pattern(insideWord), "$1");
    } else if (tokens === "subword") {
      const bytes = (run) => Uint8Array.from(run.match(/(?<=0x)../g), (hex) => parseInt(hex, 16));
      text = text.replace(/(<0x[0-9A-F]{2}>)+/g, (run) => new TextDecoder().decode(bytes(run)));
      text = text.replaceAll("\u2581", " ").replace(/^ /, "");
    }
    return [element("p", { className: "text" }, text)];
  },

  numbers(_, { data }) {
    const shown = Array.from(data.slice(0, NUMBERS), (n) => Number(Number(n).toPrecision(5)));
    const rest = data.length > NUMBERS ? `, … (${data.length} in all)` : "";
    return [element("p", { className: "text" }, shown.join(", ") + rest)];
  },
};

export function show(output, tensor) {
  return [element("h2", {}, output.name), ...KINDS[output.kind](output, tensor)];
}
