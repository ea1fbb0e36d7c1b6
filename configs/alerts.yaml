# Prometheus alert rules for the file that `nodepower --metrics-file` writes.
# List this file under rule_files, or copy `groups` into a PrometheusRule's spec.
groups:
  - name: nodepower
    rules:
      # Stays until a run succeeds: exit code 4 ("not now") does not clear it.
      - alert: NodepowerRunFailed
        expr: |
          nodepower_last_failure_timestamp_seconds
          unless nodepower_last_success_timestamp_seconds >= nodepower_last_failure_timestamp_seconds
        labels:
          severity: warning
        annotations:
          summary: "nodepower {{ $labels.command }} failed, and has not succeeded since"
          description: "Read the job's output, or run `nodepower history` on {{ $labels.instance }}."

      - alert: NodepowerHostFailed
        expr: nodepower_host_result{result="failed"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }} failed in nodepower {{ $labels.command }}"
          description: "It may be off or cordoned. Run `nodepower status {{ $labels.host }}`."

      # Allow more days than your longest campaign takes.
      - alert: NodepowerNotFinishing
        expr: time() - nodepower_pending_since_timestamp_seconds > 7 * 86400
        labels:
          severity: warning
        annotations:
          summary: "nodepower {{ $labels.command }} has had work left for over 7 days"
          description: "A host may be deferred every time, or the window too short. Run `nodepower history` on {{ $labels.instance }}."

      # List the commands that you schedule, and allow more than their longest pause.
      - alert: NodepowerNotRunning
        expr: time() - nodepower_last_run_timestamp_seconds{command=~"off|on|reboot"} > 8 * 86400
        labels:
          severity: warning
        annotations:
          summary: "nodepower {{ $labels.command }} has not ended a run for over 8 days"
          description: "Check its timer or cron job on {{ $labels.instance }}."
