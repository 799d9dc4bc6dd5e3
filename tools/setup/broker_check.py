"""Whether the MQTT broker admits this kitchen. Nothing is published, so a running daemon is undisturbed."""

import time
from collections.abc import Iterator

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from worktop.service.config import MqttConfig
from worktop.service.mqtt.session import tls_for
from worktop.tools.setup.findings import Finding

_PATIENCE_S = 10


def check_broker(config: MqttConfig) -> Iterator[Finding]:
    tls = tls_for(config)
    port = config.port or (8883 if tls else 1883)
    broker = f"{config.host}:{port}{' with TLS' if tls else ''}"
    answers: list[ReasonCode] = []
    client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
    client.on_connect = lambda _client, _data, _flags, reason, _extra: answers.append(reason)
    if config.username:
        client.username_pw_set(config.username, config.password)
    if tls:
        client.tls_set_context(tls)
    try:
        client.connect(config.host or "", port, _PATIENCE_S)
    except (OSError, ValueError) as error:
        yield Finding("FAULT", f"cannot reach {broker}: {error}; check mqtt.host, port, tls and ca_file")
        return
    deadline_s = time.monotonic() + _PATIENCE_S
    while not answers and time.monotonic() < deadline_s and client.loop() == MQTTErrorCode.MQTT_ERR_SUCCESS:
        pass
    client.disconnect()
    if not answers:
        yield Finding("FAULT", f"{broker} does not answer as a broker; check mqtt.port and mqtt.tls")
    elif answers[0].is_failure:
        yield Finding("FAULT", f"{broker} refused: {answers[0]}; check mqtt.username and mqtt.password")
    else:
        yield Finding("ok", f"{broker} admits this kitchen")
