import { instantiate } from "./instance.js";

// The first message is a kernel and each later one a launch. Every message gets one answer, in order.
let kernel;

self.onmessage = async ({ data }) => {
  try {
    if (!kernel) kernel = await instantiate(data.code);
    self.postMessage({ results: data.tasks && kernel(data) });
  } catch (error) {
    self.postMessage({ error: String(error) });
  }
};
