// Drives kafkajs, as harness/drivers.py describes.
"use strict";

const { Console } = require("node:console");
const process = require("node:process");
const { text } = require("node:stream/consumers");
const { Kafka } = require("kafkajs");

const NULL = "NULL";

// kafkajs logs to the console, and standard output is for records.
globalThis.console = new Console(process.stderr);

/**
 * @param {Kafka} kafka
 * @param {string} topic
 */
async function produce(kafka, topic) {
  const producer = kafka.producer();
  await producer.connect();
  const batches = (await text(process.stdin)).trimEnd().split("\n\n");
  for (const batch of batches) {
    const messages = batch.split("\n").map((line) => {
      const [key, value] = line.split(" ").map((word) => (word === NULL ? null : word));
      return { key, value };
    });
    await producer.send({ topic, messages });
  }
  await producer.disconnect();
}

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {string} groupId
 * @param {string[]} settings
 */
async function consume(kafka, topic, groupId, settings) {
  const readUncommitted = settings.includes("isolation.level=read_uncommitted");
  const consumer = kafka.consumer({ groupId, ...(readUncommitted && { readUncommitted }) });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    async eachMessage({ partition, message: { offset, key, value } }) {
      process.stdout.write(`record ${partition} ${offset} ${key ?? NULL} ${value ?? NULL}\n`);
    },
  });
  await text(process.stdin);
  await consumer.disconnect();
}

const [command, bootstrap, topic, group, ...settings] = process.argv.slice(2);
const kafka = new Kafka({ brokers: bootstrap.split(",") });
// A rejection ends the process with status 1.
void (command === "produce" ? produce(kafka, topic) : consume(kafka, topic, group, settings));
