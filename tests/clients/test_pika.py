"""A first program with pika, as its tutorials write one."""

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker, UnroutableError

from conftest import PATIENCE_SECONDS


def test_confirmed_messages_reach_a_consumer_in_order(broker_url: str) -> None:
    bodies = [str(number).encode() for number in range(200)]
    properties = pika.BasicProperties(delivery_mode=2, headers={"attempt": 1})
    with pika.BlockingConnection(pika.URLParameters(broker_url)) as connection:
        channel = connection.channel()
        channel.queue_declare("jobs", durable=True)
        channel.confirm_delivery()
        for body in bodies:
            channel.basic_publish("", "jobs", body, properties)

    with pika.BlockingConnection(pika.URLParameters(broker_url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=10)
        deliveries = channel.consume("jobs", inactivity_timeout=PATIENCE_SECONDS)
        for expected in bodies:
            method, received, body = next(deliveries)
            assert (body, received.headers) == (expected, properties.headers)
            channel.basic_ack(method.delivery_tag)
        channel.cancel()
        assert channel.queue_declare("jobs", passive=True).method.message_count == 0


def test_mistakes_raise_the_usual_exceptions(broker_url: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(broker_url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        with pytest.raises(UnroutableError):
            channel.basic_publish("", "missing", b"body", mandatory=True)
        with pytest.raises(ChannelClosedByBroker, match="NOT_FOUND - no queue"):
            channel.basic_get("missing")
