"""Drives aiokafka, as harness/drivers.py describes."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from driving import Batch, Membership, main, report_record


async def produce(bootstrap: str, topic: str, batches: list[Batch]) -> None:
    async with AIOKafkaProducer(bootstrap_servers=bootstrap) as producer:
        for batch in batches:
            await asyncio.gather(*[await producer.send(topic, value, key) for key, value in batch])


async def consume(member: Membership) -> None:
    async with AIOKafkaConsumer(
        member.topic,
        bootstrap_servers=member.bootstrap,
        group_id=member.group,
        auto_offset_reset="earliest",
        **member.keywords,
    ) as consumer:
        while not member.ended.is_set():
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for each in records:
                    report_record(each.partition, each.offset, each.key, each.value)


if __name__ == "__main__":
    main(lambda *args: asyncio.run(produce(*args)), lambda member: asyncio.run(consume(member)))
