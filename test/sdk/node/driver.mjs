// Serves the line protocol of the Go package "driver" with rocketmq-client-nodejs.
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { ConsumeResult, FilterExpression, Producer, PushConsumer, SimpleConsumer } from 'rocketmq-client-nodejs';
import protocol from 'rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb.js';

/**
 * @import { MessageOptions, MessageView } from 'rocketmq-client-nodejs'
 * @typedef {{kind: keyof typeof kinds, broker: string, tls: boolean, topic: string, group: string, filter: string, sql: boolean,
 *   user: string, password: string, failures: number, holdMillis: number, sendOnce: boolean}} Options
 * @typedef {{body: string, tag?: string, keys?: string, group?: string, delay?: {value: number}, properties?: Record<string, string>}} Source
 * @typedef {{messages: Source[], key: string, verdict: 'COMMIT' | 'ROLLBACK', recallHandle: string, count: number,
 *   invisibleMillis: number, offsetId: string}} Args
 * @typedef {{client: Producer | SimpleConsumer | PushConsumer, ops: Record<string, (args: Args) => unknown>}} Handle
 */

const timeoutMillis = 30_000; // generous, so that a busy machine does not fail a call

/** @param {Options} options */
function connection(options) {
  const sessionCredentials = options.user ? { accessKey: options.user, accessSecret: options.password } : undefined;
  return { endpoints: options.broker, sessionCredentials, namespace: '', sslEnabled: options.tls, requestTimeout: timeoutMillis };
}

/** @param {Options} options */
function subscription(options) {
  const filter = new FilterExpression(options.filter, options.sql ? protocol.FilterType.SQL : protocol.FilterType.TAG);
  return { ...connection(options), consumerGroup: options.group, subscriptions: new Map([[options.topic, filter]]) };
}

/** @param {MessageView} message */
function delivered(message) {
  return {
    topic: message.topic,
    id: message.messageId,
    body: message.body.toString('base64'),
    tag: message.tag,
    keys: message.keys.join(' '),
    group: message.messageGroup,
    properties: Object.fromEntries(message.properties),
    arrivalTime: Date.now(),
    retries: (message.deliveryAttempt ?? 1) - 1,
  };
}

/** @type {(topic: string, source: Source) => MessageOptions} */
const build = (topic, source) => ({
  topic,
  body: Buffer.from(source.body, 'base64'),
  tag: source.tag,
  keys: source.keys?.split(' '),
  messageGroup: source.group,
  deliveryTimestamp: source.delay && new Date(source.delay.value),
  properties: new Map(Object.entries(source.properties ?? {})),
});

/** @type {(options: Options) => Handle} */
function producer(options) {
  /** @type {object[]} */
  const checks = [];
  /** @type {Record<string, ReturnType<Producer['beginTransaction']>>} by message id */
  const transactions = {};
  /** @type {Record<string, Args['verdict']>} */
  const verdicts = {};
  /** @param {MessageView} message */
  const check = async message => {
    checks.push(delivered(message));
    return protocol.TransactionResolution[verdicts[message.messageId] ?? 'TRANSACTION_RESOLUTION_UNSPECIFIED'];
  };
  const client = new Producer({ ...connection(options), topic: options.topic, maxAttempts: options.sendOnce ? 1 : undefined, checker: { check } });
  /** @type {(sources: Source[], half: boolean) => Promise<object[]>} */
  const send = async (sources, half) => {
    const receipts = [];
    for (const source of sources) {
      const transaction = half ? client.beginTransaction() : undefined;
      const { messageId, recallHandle } = await client.send(build(options.topic, source), transaction);
      if (transaction) transactions[messageId] = transaction;
      receipts.push({ id: messageId, recallHandle });
    }
    return receipts;
  };
  return {
    client,
    ops: {
      sync: args => send(args.messages, false),
      transaction: args => send(args.messages, true),
      recall: async args => (await client.recallMessage(options.topic, args.recallHandle)).messageId,
      take: () => checks.splice(0),
      end: args => (args.verdict === 'COMMIT' ? transactions[args.key].commit() : transactions[args.key].rollback()),
      decide: args => (verdicts[args.key] = args.verdict),
    },
  };
}

/** @type {(options: Options) => Handle} */
function simple(options) {
  /** @type {Record<string, MessageView>} */
  const deliveries = {};
  const client = new SimpleConsumer({ ...subscription(options), awaitDuration: 1000 });
  /** @param {MessageView} message */
  const keep = message => {
    const offsetId = randomUUID();
    deliveries[offsetId] = message;
    return { ...delivered(message), offsetId };
  };
  return {
    client,
    ops: {
      pop: async args => (await client.receive(args.count, args.invisibleMillis)).map(keep),
      ack: args => client.ack(deliveries[args.offsetId]),
      changeInvisibility: args => client.changeInvisibleDuration(deliveries[args.offsetId], args.invisibleMillis),
    },
  };
}

/** @type {(options: Options) => Handle} */
function push(options) {
  /** @type {object[]} */
  const inbox = [];
  /** @type {Record<string, number>} by message id */
  const deliveries = {};
  /** @param {MessageView} message */
  const consume = async message => {
    inbox.push(delivered(message));
    await sleep(options.holdMillis);
    deliveries[message.messageId] = (deliveries[message.messageId] ?? 0) + 1;
    const fails = message.tag === 'failing' && deliveries[message.messageId] <= options.failures;
    return fails ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
  };
  return { client: new PushConsumer({ ...subscription(options), messageListener: { consume } }), ops: { take: () => inbox.splice(0) } };
}

const kinds = { producer, simple, push };
/** @type {Record<string, Handle>} */
const handles = {};

/** @param {{handle: string, op: string, args: Options & Args}} request */
async function dispatch({ handle, op, args }) {
  switch (op) {
    case 'open':
      handles[handle] = kinds[args.kind](args);
      return handles[handle].client.startup();
    case 'close':
      return handles[handle].client.shutdown();
    default:
      return handles[handle].ops[op](args);
  }
}

const reply = console.log;
console.log = console.error; // What the library prints must not pass for a reply.
for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  dispatch(request).then(
    result => reply(JSON.stringify({ id: request.id, result: result ?? null })),
    failure => reply(JSON.stringify({ id: request.id, error: String(failure) })),
  );
}
process.exit(0);
