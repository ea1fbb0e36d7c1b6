version: 1
clusters:
  prod: {kubeconfig: prod.kubeconfig}
credentials:
  # upsmon passes no password on, and a Secret cannot be read once the cluster is down.
  default: {username: admin, password: {file: bmc-password}}
hosts:
  # Addresses rather than names, as DNS may be among the first things to go.
  - name: cp1
    bmc: {address: "redfish://192.0.2.1", caFile: bmc-ca.pem}
    labels: {role: control-plane}
  - name: "w[1-2]"
    bmc: {address: "ipmi://192.0.2.[11-12]"}
    labels: {role: worker}
