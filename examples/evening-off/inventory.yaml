version: 1
clusters:
  prod: {kubeconfig: prod.kubeconfig}
credentials:
  # cron gives its jobs almost no environment, so the password is in a file.
  default: {username: admin, password: {file: bmc-password}}
hosts:
  - name: app1
    bmc: {address: "redfish://app1-bmc.example.net"}
  - name: "batch[1-3]"
    bmc: {address: "ipmi://192.0.2.[21-23]"}
    labels: {pool: batch}
    # Jobs with this label get an hour to finish, or their host stays on.
    drain: {waitFor: ["job-type=training"], timeout: 1h}
