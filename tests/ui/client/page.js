// The AI SDK's own chat client, with lines of JSON in place of a network.
// It reads a command, writes each post and reads its response, and then writes what the page shows.
import { createInterface } from "node:readline";
import { AbstractChat, DefaultChatTransport, validateUIMessages } from "ai";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const read = async () => JSON.parse((await lines.next()).value ?? "null");
const write = (value) => console.log(JSON.stringify(value));

const state = {
  status: "ready",
  messages: [],
  snapshot: (value) => structuredClone(value),
  pushMessage(message) { this.messages = [...this.messages, message]; },
  popMessage() { this.messages = this.messages.slice(0, -1); },
  replaceMessage(index, message) { this.messages = this.messages.map((one, at) => (at === index ? message : one)); },
};

async function fetch(_, request) {
  write({ post: request.body });
  return new Response(await read());
}

class Page extends AbstractChat {
  async reload(messages) {
    this.messages = await validateUIMessages({ messages });
  }
}

const page = new Page({ state, transport: new DefaultChatTransport({ fetch }) });
for (let command; (command = await read()); ) {
  await page[command.method](...command.arguments);
  write({ status: page.status, error: page.error?.message, messages: page.messages });
}
