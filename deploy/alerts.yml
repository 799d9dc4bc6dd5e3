groups:
  - name: worktop
    rules:
      - alert: WorktopDown
        expr: up{job="worktop"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer. See `journalctl -u worktop`.

      - alert: WorktopUnavailable
        expr: worktop_status{status="unavailable"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kitchen }} cannot tell what the cook is doing. See `worktop status`."

      # By the process and not by `degraded`, which a dark kitchen is every night.
      - alert: WorktopProcessDown
        expr: worktop_process_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.process }} process is not running or has no device."

      - alert: WorktopSensorUnusable
        expr: worktop_sensor_ok == 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.sensor }} has given nothing usable for a day. It may be covered."

      - alert: WorktopRestarting
        expr: increase(worktop_process_restarts_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.process }} process keeps failing. `worktop status` shows its last error."

      - alert: WorktopDropping
        expr: rate(worktop_process_dropped_total[5m]) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.process }} process is losing data: the machine or its disk is too slow."

      - alert: WorktopBatterySuspect
        expr: worktop_utensil_suspect == 1
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.utensil }} has been silent for several meals. Charge its sensor."

      - alert: WorktopMemoryHigh
        expr: sum by (kitchen) (worktop_process_memory_bytes) > 1e9
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kitchen }} is using over 1 GB of memory."
