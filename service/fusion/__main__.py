from worktop.service.fusion.node import serve
from worktop.service.supervisor.child import run_child

run_child(serve)
