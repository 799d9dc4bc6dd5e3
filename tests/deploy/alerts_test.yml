rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a dark night raises nothing, and an unplugged camera does
    interval: 1m
    input_series:
      - {series: 'worktop_sensor_ok{sensor="camera"}', values: 0x720}
      - {series: 'worktop_process_up{process="camera"}', values: 1x600 0x120}
    alert_rule_test:
      - {eval_time: 10h, alertname: WorktopSensorUnusable}
      - {eval_time: 10h, alertname: WorktopProcessDown}
      - eval_time: 10h10m
        alertname: WorktopProcessDown
        exp_alerts:
          - exp_labels: {severity: warning, process: camera}
            exp_annotations: {summary: The camera process is not running or has no device.}
  - name: a suspect battery is named
    interval: 1m
    input_series:
      - {series: 'worktop_utensil_suspect{utensil="knife"}', values: 0 1 1}
      - {series: 'worktop_utensil_suspect{utensil="spoon"}', values: 0 0 0}
    alert_rule_test:
      - eval_time: 2m
        alertname: WorktopBatterySuspect
        exp_alerts:
          - exp_labels: {severity: warning, utensil: knife}
            exp_annotations: {summary: The knife has been silent for several meals. Charge its sensor.}
