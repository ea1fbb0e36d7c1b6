version: 1
credentials:
  default: {username: admin, password: {env: BMC_PASSWORD}}
defaults:
  cluster: none
hosts:
  - name: backup1
    bmc: {address: "redfish://backup1-bmc.example.net", caFile: bmc-ca.pem}
  - name: "build[1-2]"
    bmc: {address: "ipmi://192.0.2.[31-32]"}
    labels: {role: build}
