from worktop.service.mqtt.bridge import bridge
from worktop.service.supervisor.child import run_child

run_child(bridge)
