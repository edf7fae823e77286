// Loads the model that model.json describes, and runs it on each picture or drawing.
import { Pad } from "./pad.js";
import { decode, noise, pixels } from "./inputs.js";
import { show } from "./results.js";

const $ = (selector) => document.querySelector(selector);

function say(text, failed = false) {
  $("#status").textContent = text;
  $("#status").classList.toggle("failed", failed);
}

async function start() {
  say("Loading the model…");
  const model = await (await fetch("model.json")).json();
  document.title = $("h1").textContent = model.name;
  $("#untrained").hidden = model.trained;
  const ort = await import(model.runtime);
  const session = await ort.InferenceSession.create("model.onnx");
  const { picture } = model;
  const prompt = picture?.drawn ? "Draw, or give a picture." : "Give a picture.";
  let source = null; // the canvas that the model last ran on
  let queue = Promise.resolve();

  // A session takes one run at a time, and results must come in the order of their inputs.
  function inTurn(work) {
    queue = queue.then(work).catch((error) => {
      $("#results").replaceChildren();
      say(error.message ?? String(error), true);
    });
  }

  async function run(canvas) {
    source = canvas;
    const feed = {};
    if (picture) {
      const shape = [1, canvas.height, canvas.width, picture.channels];
      feed[picture.name] = new ort.Tensor("uint8", pixels(canvas, picture.channels), shape);
    }
    for (const field of model.noises) {
      feed[field.name] = new ort.Tensor("float32", noise(field), [1, ...field.shape]);
    }
    const began = performance.now();
    const tensors = await session.run(feed);
    say(`Ran in ${Math.ceil(performance.now() - began)} ms.`);
    $("#results").replaceChildren(...model.outputs.flatMap((o) => show(o, tensors[o.name])));
    $("#again").hidden = !model.noises.length;
  }

  function acceptFiles() {
    const take = (file) =>
      file &&
      inTurn(async () => {
        await decode(file, $("#picture"));
        $("#pad").hidden = $("#seen").hidden = true;
        $("#picture").hidden = false;
        await run($("#picture"));
      });
    $("#drop").hidden = false;
    $("#file").onchange = ({ target }) => {
      take(target.files[0]);
      target.value = ""; // so that the same file can be chosen again
    };
    document.onpaste = (event) => take(event.clipboardData.files[0]);
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => {
      event.preventDefault();
      take(event.dataTransfer.files[0]);
    };
  }

  function acceptDrawings() {
    const pad = new Pad($("#pad"), picture, () =>
      inTurn(() => {
        if (!pad.render($("#seen"))) return;
        $("#seen").hidden = false;
        return run($("#seen"));
      }),
    );
    $("#pad").hidden = $("#drawing").hidden = false;
    $("#dark").checked = picture.darkInk;
    $("#dark").onchange = () => pad.setInk($("#dark").checked);
    $("#clear").onclick = () => {
      pad.clear();
      inTurn(() => {
        $("#pad").hidden = false;
        $("#picture").hidden = $("#seen").hidden = $("#again").hidden = true;
        $("#results").replaceChildren();
        say(prompt);
      });
    };
  }

  $("#again").onclick = () => inTurn(() => run(source));
  $("main").hidden = false;
  if (!picture) return inTurn(() => run(null));
  acceptFiles();
  if (picture.drawn) acceptDrawings();
  say(prompt);
}

start().catch((error) => say(`The model did not load: ${error.message ?? error}`, true));
