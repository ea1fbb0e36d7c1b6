# Unit tests of configs/alerts.yaml, for `promtool test rules`.
rule_files: [../../../configs/alerts.yaml]
evaluation_interval: 1d
tests:
  - name: a failure holds through "not now" until a success
    interval: 1d
    input_series:
      - {series: 'nodepower_last_success_timestamp_seconds{command="reboot",instance="admin1"}', values: 0 0 0 259200}
      - {series: 'nodepower_last_failure_timestamp_seconds{command="reboot",instance="admin1"}', values: _ 86400 86400 86400}
      - {series: 'nodepower_last_run_exit_code{command="reboot",instance="admin1"}', values: 0 1 4 0}
    alert_rule_test:
      - {alertname: NodepowerRunFailed, eval_time: 0d}
      - alertname: NodepowerRunFailed
        eval_time: 2d
        exp_alerts: &failed
          - exp_labels: {command: reboot, instance: admin1, severity: warning}
            exp_annotations:
              summary: nodepower reboot failed, and has not succeeded since
              description: Read the job's output, or run `nodepower history` on admin1.
      - {alertname: NodepowerRunFailed, eval_time: 3d}

  - name: a command that never succeeded, beside one that did
    interval: 1d
    input_series:
      - {series: 'nodepower_last_failure_timestamp_seconds{command="reboot",instance="admin1"}', values: 5 5}
      - {series: 'nodepower_last_success_timestamp_seconds{command="on",instance="admin1"}', values: 9 9}
    alert_rule_test:
      - {alertname: NodepowerRunFailed, eval_time: 1d, exp_alerts: *failed}

  - name: a failed host, beside a deferred one
    interval: 1d
    input_series:
      - {series: 'nodepower_host_result{command="reboot",host="n1",result="failed"}', values: 1 1}
      - {series: 'nodepower_host_result{command="reboot",host="n2",result="deferred"}', values: 1 1}
    alert_rule_test:
      - alertname: NodepowerHostFailed
        eval_time: 1d
        exp_alerts:
          - exp_labels: {command: reboot, host: n1, result: failed, severity: critical}
            exp_annotations:
              summary: n1 failed in nodepower reboot
              description: It may be off or cordoned. Run `nodepower status n1`.

  - name: work that never ends, and a job that stopped
    interval: 1d
    input_series:
      - {series: 'nodepower_pending_since_timestamp_seconds{command="reboot",instance="admin1"}', values: 0x9}
      - {series: 'nodepower_last_run_timestamp_seconds{command="reboot",instance="admin1"}', values: 0+86400x9}
      - {series: 'nodepower_last_run_timestamp_seconds{command="off",instance="admin1"}', values: 0x9}
      - {series: 'nodepower_last_run_timestamp_seconds{command="fence",instance="admin1"}', values: 0x9}
    alert_rule_test:
      - {alertname: NodepowerNotFinishing, eval_time: 7d}
      - alertname: NodepowerNotFinishing
        eval_time: 8d
        exp_alerts:
          - exp_labels: {command: reboot, instance: admin1, severity: warning}
            exp_annotations:
              summary: nodepower reboot has had work left for over 7 days
              description: A host may be deferred every time, or the window too short. Run `nodepower history` on admin1.
      - {alertname: NodepowerNotRunning, eval_time: 8d}
      - alertname: NodepowerNotRunning
        eval_time: 9d
        exp_alerts:
          - exp_labels: {command: "off", instance: admin1, severity: warning}
            exp_annotations:
              summary: nodepower off has not ended a run for over 8 days
              description: Check its timer or cron job on admin1.
